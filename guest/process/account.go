package process

import (
	"cmp"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// Account is one of the guest's users.
type Account struct {
	syscall.Credential
	Name, Home string
}

// LookupAccount takes USER or USER:GROUP, each a name or a number, or "" for the template's.
// It also takes agent.UsualUser.
func LookupAccount(spec string) (Account, error) {
	if spec == agent.UsualUser {
		if account, err := lookupUser("user"); err == nil && template.User == "" {
			return account, nil
		}
		spec = ""
	}
	name, group, grouped := strings.Cut(cmp.Or(spec, template.User), ":")
	account, err := lookupUser(name)
	if err != nil || !grouped {
		return account, err
	}
	if entry, err := user.LookupGroup(group); err == nil {
		group = entry.Gid
	}
	gid, err := parseID(group)
	if err != nil {
		return Account{}, agent.Errorf(agent.CodeUserNotFound, "the sandbox has no group %q in /etc/group", group)
	}
	account.Gid, account.Groups = gid, nil
	return account, nil
}

// lookupUser needs no entry for root or for a number, so that a command can still run
// in an image without /etc/passwd, or repair a broken one.
func lookupUser(name string) (Account, error) {
	if name == "" || name == "root" || name == "0" {
		return Account{Name: "root", Home: "/root"}, nil
	}
	entry, err := user.Lookup(name)
	if err != nil {
		entry, err = user.LookupId(name)
	}
	if err != nil {
		uid, err := parseID(name)
		if err != nil {
			return Account{}, agent.Errorf(agent.CodeUserNotFound, "the sandbox has no user %q in /etc/passwd", name)
		}
		return Account{Credential: syscall.Credential{Uid: uid}, Name: name, Home: "/"}, nil
	}
	found := Account{Name: entry.Username, Home: entry.HomeDir}
	groups, _ := entry.GroupIds() // Without /etc/group there is still the primary group.
	ids := make([]uint32, 0, 2+len(groups))
	for _, text := range append([]string{entry.Uid, entry.Gid}, groups...) {
		id, err := parseID(text)
		if err != nil {
			return Account{}, agent.Errorf(agent.CodeUserNotFound, "user %q has the malformed id %q", name, text)
		}
		ids = append(ids, id)
	}
	found.Uid, found.Gid, found.Groups = ids[0], ids[1], ids[2:]
	return found, nil
}

func (a Account) fromHome(path string) string {
	if path == "~" || strings.HasPrefix(path, "~/") {
		path = "." + path[1:]
	}
	return relativeTo(a.Home, path)
}

func parseID(text string) (uint32, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	return uint32(id), err
}
