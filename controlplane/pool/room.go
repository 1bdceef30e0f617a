package pool

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/yurt-sandbox/yurt/api"
)

// shortage is a scheduler's refusal of a slot, which would fit once mb more were free.
type shortage struct {
	mb      int
	problem *api.Problem
}

func (s *shortage) Error() string { return s.problem.Detail }

// makeRoom gives the memory of idle slots to the sandboxes that wait on n. It takes none unless
// that will do. The memory is used again within the pass, so that no refill can take it back.
func (r *Refiller) makeRoom(ctx context.Context, n *need, needs map[string]*need) error {
	for n.short != nil && len(n.spare) < n.demand.Count {
		var victims []string
		kept, lacking := map[*need]int{}, n.short.mb
		for _, other := range slices.SortedFunc(maps.Values(needs), idlestFirst) {
			for kept[other] = len(other.spare); lacking > 0 && kept[other] > other.demand.Count; kept[other]-- {
				// The newest, since claims take the oldest.
				victims = append(victims, other.spare[kept[other]-1].Job)
				lacking -= other.Shape.ReservedMB()
			}
		}
		if lacking > 0 {
			return nil
		}
		for other, count := range kept {
			other.spare = other.spare[:count]
			r.takings[other.Name].expect(jobsOf(other.spare))
		}
		var err error
		for _, job := range victims {
			err = errors.Join(err, r.store.RetireSpare(ctx, job))
		}
		if err := cmp.Or(err, r.Collect(ctx), r.grow(ctx, n, n.demand.Count)); err != nil {
			return err
		}
	}
	return nil
}

func idlestFirst(a, b *need) int {
	return cmp.Or(cmp.Compare(len(b.spare)-b.demand.Count, len(a.spare)-a.demand.Count), cmp.Compare(a.Name, b.Name))
}
