package modules

import (
	"errors"
	"fmt"
	"strings"
	"testing"
)

var sample = index{
	dep: `kernel/net/top-most.ko: kernel/net/middle.ko kernel/lib/bottom.ko
kernel/net/middle.ko: kernel/lib/bottom.ko
kernel/lib/bottom.ko:
kernel/crypto/sum-fast.ko:
kernel/crypto/sum_plain.ko:
kernel/fs/summed.ko:
kernel/fs/egg.ko:
kernel/fs/hen.ko:
`,
	alias: `# Aliases extracted from modules themselves.
alias fs-top top_most
alias char-major-7-* bottom
alias usb:v0[1-3]p* middle
alias crypto-sum sum_fast
alias crypto-sum sum_plain
`,
	softdep: "softdep summed pre: crypto-sum absent post: bottom\nsoftdep egg pre: hen\nsoftdep hen pre: egg\n",
	builtin: "kernel/fs/ext4/ext4.ko\n",
}

func TestLoad(t *testing.T) {
	for _, c := range []struct{ name, parameters, want string }{
		{"top_most", "a=1", "bottom middle top_most(a=1)"},
		{"top-most", "", "bottom middle top_most"},
		{"fs-top", "", "bottom middle top_most"},
		{"char-major-7-12", "", "bottom"},
		{"char-major-70-1", "", `the kernel has no module "char-major-70-1"`},
		{"usb:v02p9", "", "bottom middle"},
		{"usb:v04p9", "", `the kernel has no module "usb:v04p9"`},
		{"crypto-sum", "", "sum_plain"},
		{"sum-fast", "", "load sum_fast: no such device"},
		{"summed", "", "sum_plain summed bottom"},
		{"egg", "", "egg hen egg"},
		{"ext4", "", ""},
		{"most", "", `the kernel has no module "most"`},
	} {
		var got []string
		err := loader{index: sample, seen: map[string]bool{}, insert: func(file, parameters string) error {
			if nameOf(file) == "sum_fast" {
				return errors.New("no such device")
			}
			got = append(got, strings.TrimSuffix(nameOf(file)+"("+parameters+")", "()"))
			return nil
		}}.load(c.name, c.parameters)
		if err != nil {
			got = append(got, err.Error())
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestParseArguments(t *testing.T) {
	for line, want := range map[string]string{
		"-q -- -odd":      `["-odd"] "" <nil>`,
		"-va one two":     `["one" "two"] "" <nil>`,
		"loop max_loop=4": `["loop"] "max_loop=4" <nil>`,
		"-r loop":         "no option -r",
		"--remove loop":   "no option --remove",
		"-q":              "name a module",
	} {
		names, parameters, err := parseArguments(strings.Fields(line))
		if got := fmt.Sprintf("%q %q %v", names, parameters, err); !strings.Contains(got, want) {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}
