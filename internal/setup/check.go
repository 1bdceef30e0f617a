package setup

import "fmt"

// A Finding is the state of one program.
type Finding struct {
	Name     string
	Path     string
	Problem  string // empty when the program was found
	Fix      string
	Optional bool // Yurt works without it
}

func (m *machine) check(p Purpose) []Finding {
	var findings []Finding
	for _, t := range m.tools {
		if !p.includes(t.purpose) {
			continue
		}
		for _, program := range t.programs {
			path, err := m.locate(t, program)
			f := Finding{Name: program, Path: path, Optional: t.optional()}
			if err != nil {
				f.Problem, f.Fix = err.Error(), m.fix(t, p)
				if t.optional() {
					f.Problem += ", so " + t.fallback
				}
			}
			findings = append(findings, f)
		}
	}
	return findings
}

// fix says how to get t, including whatever would make `yurt setup` pass it by.
func (m *machine) fix(t tool, p Purpose) string {
	fix := "run `" + t.purpose.command() + "`"
	if p == Direct {
		// The plain command would install Nomad and Consul too.
		fix = "run `yurt setup --for direct`"
	}
	if obstacle := m.obstacle(t, p); obstacle != "" {
		return fmt.Sprintf("%s, then %s", obstacle, fix)
	}
	return fix
}
