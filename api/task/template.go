package task

import (
	"cmp"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// Template names one of a project's own templates, as ORGANISATION/PROJECT/NAME:TAG or with @VERSION.
type Template struct {
	// Project is "organisation/project", or "" where the caller's is meant.
	Project string
	Name    string
	// Exactly one of these is set.
	Tag, Version string
}

// ParseTemplate reports false if the text is not one. A bare name has the default tag.
func ParseTemplate(text string) (t Template, ok bool) {
	if i := strings.LastIndexByte(text, '/'); i >= 0 {
		if t.Project, text = text[:i], text[i+1:]; !strings.Contains(t.Project, "/") {
			return t, false
		}
	}
	if t.Name, t.Version, ok = strings.Cut(text, "@"); !ok {
		if t.Name, t.Tag, ok = strings.Cut(text, ":"); !ok {
			t.Tag = api.DefaultTag
		}
	}
	return t, ValidName(t.Name) && ValidName(cmp.Or(t.Tag, t.Version))
}

func (t Template) String() string {
	text := t.Name + ":" + t.Tag
	if t.Version != "" {
		text = t.Name + "@" + t.Version
	}
	if t.Project == "" {
		return text
	}
	return t.Project + "/" + text
}

// Own returns the shape's template if that is a project's. No host has such a template
// installed, so its slots start empty, and the control plane brings them its snapshot.
func (s Shape) Own() (Template, bool) {
	t, ok := ParseTemplate(s.Template)
	return t, ok && t.Project != ""
}

// TemplateName is the template as its project's callers know it.
func (s Shape) TemplateName() string { return s.Template[strings.LastIndexByte(s.Template, '/')+1:] }
