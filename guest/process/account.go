package process

import (
	"os/user"
	"strconv"
	"syscall"

	"github.com/yurt-sandbox/yurt/api/agent"
)

// Account is one of the guest's users.
type Account struct {
	syscall.Credential
	Name, Home string
}

// LookupAccount takes a name or a uid. Root needs no entry, so that a command
// can still run in an image without /etc/passwd, or repair a broken one.
func LookupAccount(name string) (Account, error) {
	if name == "" || name == "root" || name == "0" {
		return Account{Name: "root", Home: "/root"}, nil
	}
	entry, err := user.Lookup(name)
	if err != nil {
		entry, err = user.LookupId(name)
	}
	if err != nil {
		return Account{}, agent.Errorf(agent.CodeUserNotFound, "the sandbox has no user %q in /etc/passwd", name)
	}
	found := Account{Name: entry.Username, Home: entry.HomeDir}
	groups, _ := entry.GroupIds() // Without /etc/group there is still the primary group.
	ids := make([]uint32, 0, 2+len(groups))
	for _, text := range append([]string{entry.Uid, entry.Gid}, groups...) {
		id, err := strconv.ParseUint(text, 10, 32)
		if err != nil {
			return Account{}, agent.Errorf(agent.CodeUserNotFound, "user %q has the malformed id %q", name, text)
		}
		ids = append(ids, uint32(id))
	}
	found.Uid, found.Gid, found.Groups = ids[0], ids[1], ids[2:]
	return found, nil
}
