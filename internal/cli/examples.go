package cli

import (
	"strings"

	"github.com/spf13/cobra"
)

// examples has the lines of each command's help, by its path. The first is also shown after a mistake.
var examples = map[string][]string{
	"": {
		`yurt up                                   # start the local stack`,
		`yurt run -- python3 -c 'print(6*7)'       # one command, in a sandbox of its own`,
		`id=$(yurt create) && yurt shell "$id"     # a sandbox that stays`,
		`yurt console                              # see it in a browser`,
	},
	"run": {
		`yurt run -- python3 -c 'print(6*7)'`,
		`yurt run -- bash < script.sh`,
		`yurt run --allow api.github.com --credential github -- curl https://api.github.com/user`,
	},
	"create": {`id=$(yurt create)`, `yurt create --template web --memory-mb 1024 --ttl 1h --metadata task=review`, `yurt create --image python:3.13 --allow '*'`},
	"exec":   {`yurt exec "$id" -- ls -l /`, `yurt exec "$id" -- sh -c 'make 2>&1 | tail'`, `yurt exec -d "$id" -- python3 -m http.server`},
	"shell":  {`yurt shell "$id"`, `yurt shell "$id" -- top`, `yurt shell "$id" --attach last`},
	"ls":     {`yurt ls`, `yurt ls --state suspended --metadata task=review --json`},
	"update": {`yurt update "$id" --idle-timeout 10m`, `yurt renew "$id" --ttl 1h`},
	"rm":     {`yurt rm "$id"`, `yurt rm --state failed`},

	"cp":            {`yurt cp -r ./repo "$id":/work`, `yurt cp "$id":/work/report.pdf .`, `echo hello | yurt cp - "$id":note.txt`},
	"file ls":       {`yurt file ls "$id":/work`},
	"file stat":     {`yurt file stat "$id":/etc/hosts --json`},
	"file mkdir":    {`yurt file mkdir "$id":/work/out --mode 700`},
	"file mv":       {`yurt file mv "$id":/work/draft.md /work/final.md`},
	"file rm":       {`yurt file rm -r "$id":/work/out`},
	"file watch":    {`yurt file watch -r "$id":/work`},
	"volume create": {`yurt volume create work --size-mb 20480`, `yurt create --volume work:/work`},
	"volume ls":     {`yurt volume ls`},
	"volume rm":     {`yurt volume rm work`},
	"port expose":   {`yurt port expose "$id" 8000`, `yurt port expose "$id" 8000 --public`},
	"port ls":       {`yurt port ls "$id"`},
	"port tokens":   {`yurt port tokens "$id" 8000`},
	"port link":     {`yurt port link "$id" 8000 --ttl 15m`},
	"port token":    {`curl -H "X-Yurt-Token: $(yurt port token "$id" 8000)" "$url"`},
	"port revoke":   {`yurt port revoke "$id" 8000 "$token_id"`},
	"port rm":       {`yurt port rm "$id" 8000`},
	"forward":       {`yurt forward "$id" 5432 8080:80`, `yurt forward "$id" 0:3000    # from any free port`},

	"network allow": {`yurt network allow "$id" api.github.com '*.example.com'`},
	"network set":   {`yurt network set "$id" --allow api.github.com --credential github`, `yurt network set "$id" --allow '*' --deny '*.example.com'`},
	"network show":  {`yurt network show "$id"`},
	"credential set": {
		`yurt credential set openai --host api.openai.com --placeholder OPENAI_API_KEY < key.txt`,
		`gh auth token | yurt credential set github --host github.com --basic-user x-access-token`,
	},
	"credential ls": {`yurt credential ls`, `yurt credential ls --user-id alice`},
	"credential rm": {`yurt credential rm github`},
	"ceiling set":   {`yurt ceiling set --scope org --allow '*.example.com' --allow github.com`},
	"ceiling show":  {`yurt ceiling show --scope org`},
	"ceiling rm":    {`yurt ceiling rm`},

	"pause":           {`yurt pause "$id"`},
	"suspend":         {`yurt suspend "$id"`, `yurt suspend "$id" --disk-only`},
	"wake":            {`yurt wake "$id"`, `yurt wake "$id" --disk-only`},
	"reboot":          {`yurt reboot "$id" --memory-mb 4096`},
	"fork":            {`yurt fork "$id"`, `for copy in $(yurt fork "$id" --count 3); do yurt exec "$copy" -- hostname; done`},
	"snapshot create": {`yurt snapshot create "$id" --name clean`, `yurt create --template "$(yurt snapshot create "$id")"`},
	"snapshot ls":     {`yurt snapshot ls "$id"`},
	"snapshot rm":     {`yurt snapshot rm "$snapshot"`},
	"rollback":        {`yurt rollback "$id" clean`},

	"template build": {
		`yurt template build web . --allow registry.example.com`,
		`yurt template build cache --image redis:7 --start redis-server --ready-port 6379`,
	},
	"template ls":     {`yurt template ls`},
	"template builds": {`yurt template builds web`},
	"template logs":   {`yurt template logs "$(yurt template build web . --detach)"`},
	"template cancel": {`yurt template cancel "$build"`},
	"template tag":    {`yurt template tag web:latest stable`},
	"template rm":     {`yurt template rm web:stable`, `yurt template rm web`},
	"template prune":  {`yurt template prune`},
	"registry login":  {`yurt registry login registry.example.com --username ci < token.txt`},
	"registry ls":     {`yurt registry ls`},
	"registry logout": {`yurt registry logout registry.example.com`},
	"pool stats":      {`yurt pool stats base`, `yurt pool stats base --window 24h --json`},
	"pool ls":         {`yurt pool ls`},

	"console": {`yurt console`, `yurt console --link    # for a browser that this cannot open`},
	"audit":   {`yurt audit --verdict denied --since 1h`, `yurt audit --sandbox "$id" --credential github`},
	"events":  {`yurt events`, `yurt events --sandbox "$id" --since 1h --json`},
	"traffic": {`yurt traffic "$id"`},
	"usage":   {`yurt usage "$id"`},

	"setup":     {`yurt setup`, `yurt setup --for direct`},
	"up":        {`yurt up`, `yurt up --allow-private 10.20.0.0/16:5432`, `yurt up --direct --memory-limit-mb 16384 --pool base,warm=4`},
	"down":      {`yurt down`},
	"status":    {`yurt status`, `yurt status --json`},
	"logs":      {`yurt logs -f`, `yurt logs control gateway --level warn --since 1h`, `yurt logs --sandbox "$id" --json`},
	"env":       {`eval "$(yurt env)"`},
	"doctor":    {`yurt doctor`},
	"supervise": {`yurt supervise --state-dir /var/lib/yurt`},

	"whoami":         {`yurt whoami`},
	"key create":     {`yurt key create ci --org acme --project website --expires-in 720h`},
	"key ls":         {`yurt key ls --org acme`},
	"key revoke":     {`yurt key revoke "$key_id"`},
	"token create":   {`YURT_API_KEY=$(yurt token create "$id" --expires-in 1h) ./agent`},
	"token ls":       {`yurt token ls "$id"`},
	"token revoke":   {`yurt token revoke "$id" "$token_id"`},
	"quota show":     {`yurt quota show`},
	"quota set":      {`yurt quota set --org acme --running-sandboxes 50 --stored-bytes 1TiB`, `yurt quota set --project website --memory-mb unlimited`},
	"project create": {`yurt project create website --running-sandboxes 10`},
	"project ls":     {`yurt project ls --org acme`},
	"project rm":     {`yurt project rm website`},
	"project usage":  {`yurt project usage`, `yurt project usage website --since 24h --step hour`},
	"org usage":      {`yurt org usage acme --since 2026-01-01 --until 2026-04-01 --step month`},
	"org create":     {`yurt org create acme --memory-mb 65536`},
	"org ls":         {`yurt org ls`},
	"org rm":         {`yurt org rm acme`},

	"host ls":           {`yurt host ls`},
	"machine images":    {`yurt machine images`},
	"machine prepare":   {`yurt machine prepare --device /dev/nvme1n1`},
	"machine park":      {`systemctl stop nomad && yurt machine park`},
	"vault setup":       {`VAULT_ADDR=https://vault.example.com:8200 yurt vault setup`},
	"vault rotate-root": {`yurt vault rotate-root`},
	"vault grant":       {`yurt vault grant secret/data/github --org acme --project website`},
	"vault revoke":      {`yurt vault revoke secret/data/github --org acme --project website`},
	"vault grants":      {`yurt vault grants --org acme --scope org`},
	"bench":             {`yurt bench`, `yurt bench --parts create --rounds 200 --json`, `yurt bench --pool large --burst 50`},
	"serve control":     {`yurt serve control --listen 10.0.0.5:7400 --tls-dir /etc/yurt/control`},
	"serve host":        {`yurt serve host --name host-1 --listen 10.0.0.9:7401 --gateway 10.0.0.9:7402 --tls-dir /etc/yurt/host --storage s3://snapshots/yurt`},
	"serve gateway":     {`yurt serve gateway --listen 10.0.0.9:7402 --tls-dir /etc/yurt/gateway --data-dir /var/lib/yurt-gateway`},

	"mcp": {`yurt mcp --allow pypi.org,files.pythonhosted.org --ttl 30m`},
	"completion": {
		`source <(yurt completion bash)    # in ~/.bashrc`,
		`source <(yurt completion zsh)     # in ~/.zshrc, after compinit`,
		`yurt completion fish > ~/.config/fish/completions/yurt.fish`,
	},
	"help": {`yurt help port expose`},
}

// addExamples gives a command that only holds others the first example of each.
func addExamples(command *cobra.Command) {
	lines, own := examples[pathOf(command)]
	if !own {
		for _, child := range command.Commands() {
			if theirs := examples[pathOf(child)]; len(theirs) > 0 {
				lines = append(lines, theirs[0])
			}
		}
	}
	if len(lines) > 0 {
		command.Example = "  " + strings.Join(lines, "\n  ")
	}
}
