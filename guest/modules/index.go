package modules

import (
	"path"
	"slices"
	"strings"
)

// An index is the text of depmod's lists. A loader lives for one request, so
// searching them costs less than parsing them would.
type index struct{ dep, alias, softdep, builtin string }

func readIndex(from image) (x index, err error) {
	for name, text := range map[string]*string{"dep": &x.dep, "alias": &x.alias, "softdep": &x.softdep, "builtin": &x.builtin} {
		if *text, err = from.read("modules." + name); err != nil {
			return index{}, err
		}
	}
	return x, nil
}

// canonical spells a name as the kernel does, which takes - and _ as equal.
func canonical(name string) string { return strings.ReplaceAll(name, "-", "_") }

func nameOf(file string) string { return canonical(strings.TrimSuffix(path.Base(file), ".ko")) }

// alike is whether two names are equal once they are canonical.
func alike(a, b string) bool { return len(a) == len(b) && canonical(a) == canonical(b) }

// files lists those of a module's dependencies in the order to load them, and then its own.
func (x index) files(module string) []string {
	for line := range strings.Lines(x.dep) {
		file, needs, _ := strings.Cut(line, ".ko:")
		if alike(file[strings.LastIndexByte(file, '/')+1:], module) {
			files := strings.Fields(needs)
			slices.Reverse(files)
			return append(files, file+".ko")
		}
	}
	return nil
}

// resolve returns the modules that a name or an alias stands for.
func (x index) resolve(name string) (modules []string) {
	if x.files(name) != nil {
		return []string{name}
	}
	for line := range strings.Lines(x.alias) {
		entry, isAlias := strings.CutPrefix(line, "alias ")
		pattern, module, _ := strings.Cut(entry, " ")
		if module = strings.TrimSpace(module); isAlias && matches(pattern, name) && !slices.Contains(modules, module) {
			modules = append(modules, module)
		}
	}
	return modules
}

func matches(pattern, name string) bool {
	wild := strings.IndexAny(pattern, "*?[")
	if wild < 0 {
		return alike(pattern, name)
	}
	if len(name) < wild || !alike(pattern[:wild], name[:wild]) {
		return false
	}
	// Left as it is, since a dash between brackets is a range.
	matched, _ := path.Match(pattern[wild:], name[wild:])
	return matched
}

// companions returns the names to load before a module and after it, which no symbol ties to it.
func (x index) companions(module string) (before, after []string) {
	for line := range strings.Lines(x.softdep) {
		fields := strings.Fields(line)
		if len(fields) < 2 || fields[0] != "softdep" || !alike(fields[1], module) {
			continue
		}
		var list *[]string
		for _, field := range fields[2:] {
			switch {
			case field == "pre:":
				list = &before
			case field == "post:":
				list = &after
			case list != nil:
				*list = append(*list, field)
			}
		}
	}
	return before, after
}

func (x index) builtIn(name string) bool {
	return slices.ContainsFunc(strings.Fields(x.builtin), func(file string) bool { return nameOf(file) == canonical(name) })
}
