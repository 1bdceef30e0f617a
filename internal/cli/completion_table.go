package cli

import (
	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/bench"
)

// argumentCompleters has one for each argument of a command, by its path. Where its usage has dots, the last repeats.
var argumentCompleters = map[string][]completer{
	"run":    {nothing},
	"exec":   {sandboxes(takesCommands), nothing},
	"shell":  {sandboxes(takesCommands), nothing},
	"update": {sandboxes(anyState)},
	"rm":     {sandboxes(anyState)},

	"cp":            {copyPlaces, copyPlaces},
	"file ls":       {remotePlaces},
	"file stat":     {remotePlaces},
	"file mkdir":    {remotePlaces},
	"file mv":       {remotePlaces, nothing},
	"file rm":       {remotePlaces},
	"file watch":    {remotePlaces},
	"volume create": {nothing},
	"volume rm":     {volumes},
	"port expose":   {sandboxes(intact), nothing},
	"port ls":       {sandboxes(anyState)},
	"port tokens":   {sandboxes(anyState), exposedPorts},
	"port link":     {sandboxes(intact), exposedPorts},
	"port token":    {sandboxes(intact), exposedPorts},
	"port revoke":   {sandboxes(anyState), exposedPorts, portTokens},
	"port rm":       {sandboxes(anyState), exposedPorts},
	"forward":       {sandboxes(takesCommands), nothing},

	"network allow":  {sandboxes(intact), nothing},
	"network set":    {sandboxes(intact)},
	"network show":   {sandboxes(anyState)},
	"credential set": {credentials},
	"credential rm":  {credentials},

	"pause":           {sandboxes(inState(api.StateRunning))},
	"suspend":         {sandboxes(inState(api.StateRunning, api.StatePaused))},
	"wake":            {sandboxes(inState(api.StatePaused, api.StateSuspended, api.StateFailed))},
	"reboot":          {sandboxes(settled)},
	"fork":            {sandboxes(copyable)},
	"snapshot create": {sandboxes(copyable)},
	"snapshot ls":     {sandboxes(anyState)},
	"snapshot rm":     {snapshots},
	"rollback":        {sandboxes(settled), ownSnapshots},

	"template build":  {ownTemplates, folders},
	"template builds": {ownTemplates},
	"template logs":   {builds(false)},
	"template cancel": {builds(true)},
	"template tag":    {ownTags, nothing},
	"template rm":     {both(ownTemplates, ownTags)},
	"registry login":  {registries},
	"registry logout": {registries},

	"pool stats": {pools},
	"traffic":    {sandboxes(anyState)},
	"usage":      {sandboxes(inState(api.StateRunning, api.StatePaused))},
	"logs":       {words(loggingServices...)},

	"key create":     {nothing},
	"key revoke":     {keys},
	"token create":   {sandboxes(intact)},
	"token ls":       {sandboxes(anyState)},
	"token revoke":   {sandboxes(anyState), sandboxTokens},
	"project create": {nothing},
	"project rm":     {projects},
	"project usage":  {projects},
	"org usage":      {organisations},
	"org create":     {nothing},
	"org rm":         {organisations},
	"vault grant":    {nothing},
	"vault revoke":   {nothing},

	"completion": {words("bash", "zsh", "fish")},
	"help":       {subcommands},
}

// flagCompleters are by name, or by a command's path and the name where that means something else.
var flagCompleters = map[string]completer{
	"--sandbox": sandboxes(anyState), "--template": both(templates, snapshots), "--snapshot": snapshots, "--volume": freeVolumes, "--pool": pools,
	"--remove-pool": pools, "--credential": credentials, "--org": organisations, "--project": projects, "--actor": keys, "--attach": words("last"),

	"--state": words(api.StateRunning, api.StatePaused, api.StateSuspended, api.StateFailed, api.StateCreating, api.StatePausing,
		api.StateSuspending, api.StateRestoring, api.StateWaking, api.StateDeleting, api.StateDeleted),
	"--on-expiry":  words(api.ExpiryDelete, api.ExpiryDeleteAwake, api.ExpirySuspend, api.ExpirySuspendDisk),
	"--verdict":    words(api.VerdictInjected, api.VerdictDenied, api.VerdictRateLimited, api.VerdictUnavailable, api.VerdictChanged),
	"--role":       words(api.RoleViewer, api.RoleMember, api.RoleAdmin, api.RoleOperator),
	"--scope":      words(api.ScopeProject, api.ScopeOrg),
	"--method":     words("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"),
	"--hypervisor": words(slot.AutoHypervisor, task.Firecracker, task.QEMU),
	"--level":      words("debug", "info", "warn", "error"),
	"--step":       words(api.UsageByHour, api.UsageByDay, api.UsageByMonth),
	"--parts":      words(bench.Parts...),
	"setup --for":  words("run", "direct", "bench", "test", "soak", "fleet"),

	"--policy": files, "--bindings": files, "--file": files, "--upstream-ca": files, "--api-certificate": files, "--direct-pools": files,
	"--workload-identity": files, "--device": files,
	"--state-dir": folders, "--data-dir": folders, "--plugin-dir": folders, "--socket-dir": folders, "--tls-dir": folders, "--storage": folders,
}
