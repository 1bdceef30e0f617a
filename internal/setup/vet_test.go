package setup

import (
	"debug/elf"
	"encoding/binary"
	"testing"
)

func TestWrongKindOfProgramIsPassedOver(t *testing.T) {
	for _, tc := range []struct{ name, bad, problem, good string }{
		{"golangci-lint", "#!/bin/sh\necho linters run", "older than version 2", "#!/bin/sh\necho formatters linters run"},
		{"gcc", "#!/bin/sh\necho crt1.o", "development files", "#!/bin/sh\necho /usr/lib/crt1.o"},
		{"busybox", elfWith(t, elf.PT_INTERP), "not statically linked", elfWith(t, elf.PT_LOAD)},
	} {
		f := newFixture(t, catalogued(tc.name))
		f.write("/path/"+tc.name, tc.bad, 0o755)
		wantText(t, f.check(Test)[0].Problem, tc.problem)
		f.wantFound(tc.name, f.write("/usr/bin/"+tc.name, tc.good, 0o755))
	}
}

func elfWith(t *testing.T, segment elf.ProgType) string {
	t.Helper()
	image, err := binary.Append(nil, binary.LittleEndian, struct {
		elf.Header64
		elf.Prog64
	}{
		elf.Header64{Ident: [16]byte{0x7f, 'E', 'L', 'F', 2, 1, 1}, Version: 1, Phoff: 64, Phentsize: 56, Phnum: 1},
		elf.Prog64{Type: uint32(segment)},
	})
	must(t, err)
	return string(image)
}
