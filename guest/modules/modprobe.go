package modules

import (
	"errors"
	"fmt"
	"strings"
)

// Program is where the agent's own binary appears. Run by that name, it is Modprobe.
const Program = "/dev/yurt/modprobe"

// Modprobe loads modules. It takes the arguments that the kernel gives its helper, and
// those of kmod's that scripts commonly use.
func Modprobe(args []string) error {
	names, parameters, err := parseArguments(args)
	if err != nil {
		return err
	}
	from, err := openImage()
	if err != nil {
		return err
	}
	defer from.close()
	index, err := readIndex(from)
	if err != nil {
		return err
	}
	l := loader{index: index, insert: from.insert, seen: map[string]bool{}}
	for _, name := range names {
		err = errors.Join(err, l.load(name, parameters))
	}
	return err
}

func parseArguments(args []string) (names []string, parameters string, err error) {
	all := false
	for i, arg := range args {
		if arg == "--" {
			names = append(names, args[i+1:]...)
			break
		}
		switch letters, isOption := strings.CutPrefix(arg, "-"); {
		case !isOption:
			names = append(names, arg)
		case strings.Trim(letters, "abqsv") == "":
			all = all || strings.Contains(letters, "a")
		default:
			return nil, "", fmt.Errorf("this modprobe only loads modules, and has no option %s; install kmod for more", arg)
		}
	}
	switch {
	case len(names) == 0:
		return nil, "", errors.New("name a module: modprobe NAME [PARAMETER=VALUE...], or modprobe -a NAME NAME")
	case all:
		return names, "", nil
	default:
		return names[:1], strings.Join(names[1:], " "), nil
	}
}
