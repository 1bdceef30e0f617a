package controlplane

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/controlplane/fleet"
	"github.com/yurt-sandbox/yurt/controlplane/pool"
)

const clusterPatience = 5 * time.Second

// Pools describes the warm pools that all tenants share, and those of the caller's own templates.
func (s *Service) Pools(ctx context.Context, caller Caller) ([]api.Pool, error) {
	if err := s.awaitCluster(ctx, clusterPatience); err != nil {
		return nil, err
	}
	project, err := s.store.ProjectName(ctx, caller.Project)
	if err != nil {
		return nil, err
	}
	problems, err := s.store.PoolProblems(ctx)
	var claimed map[string]map[string]int
	operator := caller.Role.AtLeast(api.RoleOperator)
	if operator {
		claimed = s.fleet.Claimed()
	}
	pools := []api.Pool{}
	for _, p := range s.pools.Pools() {
		if !visible(p, project) {
			continue
		}
		total := s.fleet.Total(p.Name)
		described := api.Pool{
			Name: p.Name, Job: p.Job, Template: p.Shape.TemplateName(), Hypervisor: p.Shape.Hypervisor, Resources: p.Shape.Resources,
			Target: p.Warm, Max: p.WarmMax, Warm: total.Warm, Starting: total.Starting, Problem: problems[p.Name].Detail,
		}
		shares := s.fleet.Capacity(p.Name)
		if p.Invalid != nil {
			described.Warm, described.Starting, described.Problem, shares = 0, 0, invalidPool(p).Error(), nil
		} else if _, own := p.Shape.Own(); own && max(p.Warm, p.WarmMax) > 0 {
			if _, err := s.poolBase(ctx, p); err != nil {
				described.Problem = publicProblem(err).Detail
			}
		}
		described.Hosts = poolHosts(shares, claimed[p.Name], operator)
		pools = append(pools, described)
	}
	return pools, err
}

// poolHosts leaves out a host of which it has nothing to tell, since only others' sandboxes would put it there.
func poolHosts(shares []fleet.Capacity, claimed map[string]int, tellClaimed bool) []api.PoolHost {
	byName := map[string]api.PoolHost{}
	for name := range claimed {
		byName[name] = api.PoolHost{Name: name}
	}
	for _, share := range shares {
		if share.Warm+share.Starting > 0 {
			byName[share.Host] = api.PoolHost{Name: share.Host, Warm: share.Warm, Starting: share.Starting}
		}
	}
	hosts := []api.PoolHost{}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		host := byName[name]
		if tellClaimed {
			host.Claimed = new(claimed[name])
		}
		hosts = append(hosts, host)
	}
	return hosts
}

// visible takes "organisation/project".
func visible(p pool.Pool, project string) bool {
	template, own := p.Shape.Own()
	return !own || template.Project == project
}

func noSuchPool(name string) error {
	return api.Problemf(api.CodePoolNotFound, "there is no pool %q; `yurt pool ls` lists them", name)
}

func invalidPool(p pool.Pool) error {
	return api.Problemf(api.CodePoolInvalid, "job %q is not a valid pool: %v", p.Job, p.Invalid)
}

// choosePool finds the pool that serves a create, or else the nominal one of its shape.
func (s *Service) choosePool(ctx context.Context, create api.CreateSandbox) (pool.Pool, error) {
	if err := s.awaitCluster(ctx, clusterPatience); err != nil {
		return pool.Pool{}, err
	}
	if create.Pool != "" {
		return s.namedPool(create, "")
	}
	create.Template = cmp.Or(create.Template, api.DefaultTemplate)
	// The pool of the template's name comes first. If it is broken, the caller
	// should hear that rather than get a sandbox without its constraints.
	if p, ok := s.pools.Get(create.Template); ok && visible(p, "") {
		if p.Invalid != nil && create.Resources == (api.Resources{}) {
			return p, invalidPool(p)
		}
		if serves(p, create) {
			return p, nil
		}
	}
	shape := task.Shape{Template: create.Template, Resources: sizeOr(create.Resources, task.DefaultResources)}
	for _, p := range s.pools.Pools() {
		if serves(p, create) {
			return p, nil
		}
	}
	return pool.Implicit(shape), s.checkHostable(shape)
}

func (s *Service) namedPool(create api.CreateSandbox, project string) (pool.Pool, error) {
	p, ok := s.pools.Get(create.Pool)
	switch {
	case !ok || !visible(p, project):
		return p, noSuchPool(create.Pool)
	case p.Invalid != nil:
		return p, invalidPool(p)
	case !serves(p, create):
		size := p.Shape.Resources
		return p, invalid("pool %q holds template %q with %d vCPUs, %d MiB of memory and %d MiB of disk, which is not what was asked for",
			p.Name, p.Shape.TemplateName(), size.VCPUs, size.MemoryMB, size.DiskMB)
	}
	return p, nil
}

// serves reports whether the pool has everything that the create spells out.
func serves(p pool.Pool, create api.CreateSandbox) bool {
	have := p.Shape.Resources
	return p.Invalid == nil && cmp.Or(create.Template, p.Shape.Template) == p.Shape.Template && have == sizeOr(create.Resources, have)
}

// checkHostable refuses at once what no amount of waiting would bring.
func (s *Service) checkHostable(shape task.Shape) error {
	// A project's template and an image reach a host from the store.
	_, own := shape.Own()
	if templates := s.hostTemplates(); !own && shape.Image == "" && len(templates) > 0 && !slices.Contains(templates, shape.Template) {
		return api.Problemf(api.CodeTemplateNotFound, "there is no template %q; the templates are: %s", shape.Template, strings.Join(templates, ", "))
	}
	return s.checkRoom(shape.Resources)
}

func (s *Service) checkRoom(size api.Resources) error {
	memory := s.fleet.Roster().LargestMB
	largest := max(0, memory-task.OverheadMB(memory))
	switch {
	case largest == 0:
		return api.Problemf(api.CodeNoCapacity, "no host has joined the cluster")
	case size.MemoryMB > largest:
		return api.Problemf(api.CodeNoCapacity, "no host has room: %d MiB of memory were asked for, and the largest host could give %d", size.MemoryMB, largest)
	default:
		return nil
	}
}
