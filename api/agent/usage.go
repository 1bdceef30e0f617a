package agent

import (
	"context"
	"fmt"
)

// maxFigure is the largest number that every JSON reader holds exactly.
const maxFigure = 1 << 53

// Usage is a guest's own account of what it uses.
type Usage struct {
	MemoryBytes      uint64 `json:"memory_bytes"`
	CacheBytes       uint64 `json:"cache_bytes"`
	MemoryLimitBytes uint64 `json:"memory_limit_bytes"`
	DiskBytes        uint64 `json:"disk_bytes"`
	DiskLimitBytes   uint64 `json:"disk_limit_bytes"`
	Tasks            uint64 `json:"tasks"`
	TaskLimit        uint64 `json:"task_limit"`
	OOMKills         uint64 `json:"oom_kills"`
}

// Usage asks what the guest uses. It waits for no command, frozen or starting.
func (c Client) Usage(ctx context.Context) (Usage, error) {
	var u Usage
	if err := c.call(ctx, Request{Usage: &struct{}{}}, Stream{}, &u); err != nil {
		return Usage{}, err
	}
	if max(u.MemoryBytes, u.CacheBytes, u.MemoryLimitBytes, u.DiskBytes, u.DiskLimitBytes, u.Tasks, u.TaskLimit, u.OOMKills) > maxFigure {
		return Usage{}, fmt.Errorf("%w: a figure is beyond any machine", ErrProtocol)
	}
	return u, nil
}
