package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/recipe"
	"github.com/yurt-sandbox/yurt/controlplane/registry"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	draftLife          = 6 * time.Hour
	maxDrafts          = 1000
	maxBuildTags       = 16
	maxRecipeSteps     = 1000
	maxRecipeBytes     = 1 << 20
	maxLoginBytes      = 16 << 10
	recipeReadySeconds = 600
)

var accountName = regexp.MustCompile(`^\w[\w.-]{0,63}(:\w[\w.-]{0,63})?$`)

// Draft is what is known of a recipe's build before its files are uploaded.
type Draft struct {
	Name string
	Tags []string
	// Resources has no DiskMB. The disk is that of the base, with FreeDiskMB more.
	Resources  api.Resources
	FreeDiskMB int
}

// DraftBuild returns the id that StartBuild takes.
func (s *Service) DraftBuild(ctx context.Context, caller Caller, draft Draft) (string, error) {
	err := cmp.Or(s.awaitCluster(ctx, clusterPatience), s.checkBuildNames(draft.Name, draft.Tags), caller.checkSize(draft.Resources), s.checkRoom(draft.Resources))
	if err == nil && len(draft.Tags) > maxBuildTags {
		err = api.Problemf(api.CodeTooLarge, "a build can have %d tags; assign the rest afterwards", maxBuildTags)
	}
	if err != nil {
		return "", err
	}
	id, spec := store.NewID("b"), api.BuildTemplate{Name: draft.Name, Tags: draft.Tags, Resources: draft.Resources, ReadyTimeoutSeconds: recipeReadySeconds}
	return id, s.store.InsertDraft(ctx, caller.Project, id, store.BuildSpec{BuildTemplate: spec, FreeDiskMB: draft.FreeDiskMB}, maxDrafts)
}

// RecipeBuild is the rest of a Draft.
type RecipeBuild struct {
	recipe.Recipe
	NoCache bool
	Network *api.Network
	// Login, if set, takes the place of the project's for the image's registry. It stays in this replica's memory.
	Login *api.RegistryLogin
}

// StartBuild sets a draft of the named template going, once.
func (s *Service) StartBuild(ctx context.Context, caller Caller, name, id string, start RecipeBuild) error {
	spec, err := s.draft(ctx, caller, name, id)
	if err != nil {
		return err
	}
	source, err := checkRecipe(start)
	if err == nil {
		spec.Files, err = s.holdRecipeFiles(ctx, caller, start.Steps)
	}
	if err == nil {
		spec.Network, err = optionalNetwork(start.Network)
	}
	if err != nil {
		return err
	}
	spec.Recipe, spec.NoCache, spec.HasLogin = &start.Recipe, start.NoCache, start.Login != nil
	row, err := s.store.InsertBuild(ctx, store.Build{ID: id, Tenant: caller.Tenant, Actor: caller.KeyID, Template: name, Source: source, Spec: spec}, maxRunningBuilds, store.Attempt{})
	if errors.Is(err, store.ErrConflict) {
		return noDraft(name)
	} else if err == nil {
		go s.runBuild(row, start.Login)
	}
	return err
}

func (s *Service) draft(ctx context.Context, caller Caller, name, id string) (store.BuildSpec, error) {
	spec, err := store.BuildSpec{}, store.ErrNotFound
	if checkText("id", id) == nil {
		spec, err = s.store.Draft(ctx, caller.Project, id)
	}
	if errors.Is(err, store.ErrNotFound) || err == nil && spec.Name != name {
		err = noDraft(name)
	}
	return spec, err
}

func noDraft(name string) error {
	return api.Problemf(api.CodeBuildNotFound, "template %.200q has no such build waiting to start; each starts once, within %v", name, draftLife)
}

func (s *Service) holdRecipeFiles(ctx context.Context, caller Caller, steps []recipe.Step) (map[string]string, error) {
	var hashes []string
	for _, step := range steps {
		if step.Copy != nil {
			hashes = append(hashes, step.Copy.Hash)
		}
	}
	held, err := s.store.HoldBuildFiles(ctx, caller.Project, hashes)
	for i, step := range steps {
		if err == nil && step.Copy != nil && held[step.Copy.Hash] == "" {
			err = atStep(i, invalid("the files of %.200q have not been uploaded, or have expired; build again", step.Copy.Pattern))
		}
	}
	return held, err
}

// checkRecipe says what the build is from.
func checkRecipe(start RecipeBuild) (source string, err error) {
	switch {
	case (start.Image == "") == (start.Template == ""):
		return "", invalid("a build starts from either an image or a template")
	case start.Login != nil && (start.Image == "" || start.Login.Username == "" || len(start.Login.Username+start.Login.Password) > maxLoginBytes):
		return "", invalid("a login needs an image and a user name, and can have %d bytes", maxLoginBytes)
	case len(start.Steps) > maxRecipeSteps:
		return "", api.Problemf(api.CodeTooLarge, "the build has %d steps, over the limit of %d", len(start.Steps), maxRecipeSteps)
	case start.Image != "":
		source = "image " + start.Image
		_, err = registry.Parse(start.Image)
	default:
		source = "template " + start.Template
	}
	for i, step := range start.Steps {
		err = cmp.Or(err, atStep(i, checkStep(step)))
	}
	return source, cmp.Or(
		err, checkLine("the start command", start.Start), checkLine("the readiness check", start.Ready),
		checkText("the base", source), tooLarge("the base's name", len(source), 512), tooLarge("the build", len(asJSON(start.Recipe)), maxRecipeBytes))
}

func checkLine(what, line string) error {
	return cmp.Or(checkText(what, line), tooLarge(what, len(line), maxArgumentBytes))
}

func checkAccount(name string) error {
	if name != "" && !accountName.MatchString(name) {
		return invalid("%.100q is not the name or the number of a user", name)
	}
	return nil
}

func checkStep(step recipe.Step) (err error) {
	if run := step.Run; run != nil {
		return cmp.Or(checkLine("the command", run.Line), checkAccount(run.User))
	}
	if c := step.Copy; c != nil {
		if _, err := strconv.ParseUint(c.Mode, 8, 12); c.Mode != "" && err != nil {
			return invalid("the mode is %.20q, and must be octal, such as 0755", c.Mode)
		}
		return cmp.Or(checkPath("the source", c.Pattern), checkPath("the destination", c.Dest), checkAccount(c.Owner), checkText("the hash", c.Hash))
	}
	for _, variable := range step.Env {
		err = cmp.Or(err, checkEnv(map[string]string{variable.Name: variable.Value}))
	}
	return cmp.Or(err, checkAccount(step.User), checkText("the folder", step.WorkDir), tooLarge("the folder", len(step.WorkDir), maxPathBytes))
}

// atStep starts an error with the number of a recipe's step, from 1, as FailedStep reads it.
func atStep(index int, err error) error {
	if problem, ok := errors.AsType[*api.Problem](err); ok {
		return api.Problemf(problem.Code, "step %d: %s", index+1, problem.Detail)
	}
	return err
}

// FailedStep is the number of the recipe's step that a build failed at, or 0.
func FailedStep(build api.Build) (number int) {
	_, _ = fmt.Sscanf(build.Error, "step %d:", &number)
	return number
}
