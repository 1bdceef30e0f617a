package image

import (
	"debug/elf"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// loadOrder returns the files of the named modules and of all that they depend
// on, dependencies first. Modules that are built into the kernel need no file.
func (k Kernel) loadOrder(names []string) ([]string, error) {
	files, err := k.moduleFiles()
	if err != nil {
		return nil, err
	}
	builtin, err := os.ReadFile(filepath.Join(k.ModulesDir, "modules.builtin"))
	if err != nil {
		return nil, err
	}
	settled := map[string]bool{}
	for path := range strings.FieldsSeq(string(builtin)) {
		settled[moduleName(path)] = true
	}

	var order []string
	var visit func(names []string) error
	visit = func(names []string) error {
		for _, given := range names {
			name := moduleName(given)
			if settled[name] {
				continue
			}
			settled[name] = true
			file, ok := files[name]
			if !ok {
				return fmt.Errorf("kernel %s has no module %q", k.Release, given)
			}
			needs, err := dependencies(file)
			if err != nil {
				return fmt.Errorf("read module %s: %w", name, err)
			}
			if err := visit(needs); err != nil {
				return err
			}
			order = append(order, file)
		}
		return nil
	}
	if err := visit(names); err != nil {
		return nil, err
	}
	return order, nil
}

func (k Kernel) moduleFiles() (map[string]string, error) {
	files := map[string]string{}
	err := filepath.WalkDir(k.ModulesDir, func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".ko" {
			files[moduleName(path)] = path
		}
		return err
	})
	return files, err
}

// moduleName spells a module as the kernel does, which takes - and _ as equal.
func moduleName(path string) string {
	return strings.ReplaceAll(strings.TrimSuffix(filepath.Base(path), ".ko"), "-", "_")
}

func dependencies(file string) ([]string, error) {
	module, err := elf.Open(file)
	if err != nil {
		return nil, err
	}
	defer module.Close()
	section := module.Section(".modinfo")
	if section == nil {
		return nil, fmt.Errorf("%s has no .modinfo", file)
	}
	info, err := section.Data()
	if err != nil {
		return nil, err
	}
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok && list != "" {
			return slices.Sorted(strings.SplitSeq(list, ",")), nil
		}
	}
	return nil, nil
}
