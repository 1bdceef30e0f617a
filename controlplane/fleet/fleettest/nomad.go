package fleettest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	nomad "github.com/hashicorp/nomad/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// PoolRevision is that of the pool's job, which its slots' rows must have.
const PoolRevision = 1

// Nomad serves the calls that the control plane makes. It starts a slot at once.
type Nomad struct {
	URL string

	cluster *Cluster
	warm    int
	changed beacon.Beacon

	mu   sync.Mutex
	jobs map[string]slotJob
	// events has the id of the job that each change was to.
	events []string
	// vacancies are hosts that have lost a warm slot, and get the next.
	vacancies []*Host
}

type slotJob struct {
	host   *Host
	status string
}

func startNomad(t testing.TB, cluster *Cluster, warm int) *Nomad {
	n := &Nomad{cluster: cluster, warm: warm, jobs: map[string]slotJob{}}
	mux := http.NewServeMux()
	for pattern, answer := range map[string]func(*http.Request) any{
		"GET /v1/jobs": n.list, "GET /v1/job/{id}": n.info, "DELETE /v1/job/{id}": n.deregister, "PUT /v1/job/{id}/dispatch": n.dispatch,
		"GET /v1/job/{id}/allocations": func(*http.Request) any { return []nomad.AllocationListStub{} },
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			w.Header().Set("X-Nomad-Index", "1")
			w.Header().Set("X-Nomad-LastContact", "0")
			if body := answer(r); body == nil {
				http.NotFound(w, r)
			} else {
				_ = json.NewEncoder(w).Encode(body)
			}
		})
	}
	mux.HandleFunc("GET /v1/nodes", n.nodes)
	mux.HandleFunc("GET /v1/event/stream", n.stream)
	n.URL = serve(t, mux, nil).URL
	return n
}

func (n *Nomad) update(id string, change func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	change()
	n.events = append(n.events, id)
	n.changed.Flash()
}

func (n *Nomad) addJob(host *Host) string {
	id := fmt.Sprintf("%s/dispatch-%d-%016x", Pool, time.Now().Unix(), rand.Uint64())
	n.update(id, func() { n.jobs[id] = slotJob{host, "running"} })
	return id
}

func (n *Nomad) endJob(id string) (host *Host) {
	n.update(id, func() {
		if host = n.jobs[id].host; host != nil {
			n.jobs[id] = slotJob{host, "dead"}
		}
	})
	return host
}

func (n *Nomad) noteVacancy(host *Host) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.vacancies = append(n.vacancies, host)
}

func (n *Nomad) dispatch(*http.Request) any {
	host := n.cluster.Hosts[rand.N(len(n.cluster.Hosts))]
	n.mu.Lock()
	if len(n.vacancies) > 0 {
		host, n.vacancies = n.vacancies[0], n.vacancies[1:]
	}
	n.mu.Unlock()
	defer n.cluster.publishSoon(host)
	return nomad.JobDispatchResponse{DispatchedJobID: host.Seed(hostapi.Sandbox{})}
}

// nodes has none that drains, so a query that waits for a change waits its whole time.
func (*Nomad) nodes(w http.ResponseWriter, r *http.Request) {
	if wait, err := time.ParseDuration(r.FormValue("wait")); err == nil && r.FormValue("index") != "" {
		beacon.Sleep(r.Context(), wait)
	}
	w.Header().Set("X-Nomad-Index", "1")
	w.Header().Set("X-Nomad-LastContact", "0")
	_ = json.NewEncoder(w).Encode([]nomad.NodeListStub{})
}

func (n *Nomad) deregister(r *http.Request) any {
	id := r.PathValue("id")
	if r.FormValue("purge") == "true" {
		n.update(id, func() { delete(n.jobs, id) })
	} else if host := n.endJob(id); host != nil {
		host.stop(id)
	}
	return nomad.JobDeregisterResponse{}
}

func (n *Nomad) meta() map[string]string { return map[string]string{"yurt_warm": strconv.Itoa(n.warm)} }

func (n *Nomad) list(*http.Request) any {
	n.mu.Lock()
	defer n.mu.Unlock()
	meta := n.meta()
	stubs := []nomad.JobListStub{{ID: Pool, Status: "running", ParameterizedJob: true, Meta: meta, JobModifyIndex: PoolRevision}}
	for id, job := range n.jobs {
		stubs = append(stubs, nomad.JobListStub{
			ID: id, ParentID: Pool, Name: id, Namespace: "default", Type: nomad.JobTypeBatch, Status: job.status, Meta: meta,
			JobSummary: &nomad.JobSummary{JobID: id, Namespace: "default", Summary: map[string]nomad.TaskGroupSummary{"slot": {Running: 1}}},
		})
	}
	return stubs
}

func (n *Nomad) info(r *http.Request) any {
	if job := n.describe(r.PathValue("id")); job != nil {
		return job
	}
	return nil
}

func (n *Nomad) describe(id string) *nomad.Job {
	n.mu.Lock()
	defer n.mu.Unlock()
	job := &nomad.Job{
		ID: &id, Type: new(nomad.JobTypeBatch), Status: new("running"), JobModifyIndex: new(uint64(PoolRevision)), Meta: n.meta(),
		ParameterizedJob: &nomad.ParameterizedJobConfig{},
		TaskGroups: []*nomad.TaskGroup{{
			RestartPolicy:    &nomad.RestartPolicy{Attempts: new(0), Mode: new("fail")},
			ReschedulePolicy: &nomad.ReschedulePolicy{Attempts: new(0), Unlimited: new(false)},
			Disconnect:       &nomad.DisconnectStrategy{Replace: new(false)},
			Tasks: []*nomad.Task{{
				Driver: task.Driver, Config: map[string]any{"pool": Pool, "template": Pool, "memory_mb": Shape.Resources.MemoryMB},
				Resources: &nomad.Resources{MemoryMB: new(Shape.Resources.MemoryMB + task.OverheadMB(Shape.Resources.MemoryMB))},
			}},
		}},
	}
	if slot, known := n.jobs[id]; known {
		job.ParentID, job.Status = new(Pool), &slot.status
	} else if id != Pool {
		return nil
	}
	job.Canonicalize()
	return job
}

func (n *Nomad) stream(w http.ResponseWriter, r *http.Request) {
	since := func(sent int) ([]string, <-chan struct{}) {
		n.mu.Lock()
		defer n.mu.Unlock()
		return slices.Clip(n.events[sent:]), n.changed.Next()
	}
	past, changed := since(0)
	for sent := len(past); http.NewResponseController(w).Flush() == nil && beacon.Wait(r.Context(), changed, time.Hour); {
		var ids []string
		ids, changed = since(sent)
		for _, id := range ids {
			sent++
			event := nomad.Event{Topic: nomad.TopicJob, Key: id, Payload: map[string]any{"Job": n.describe(id)}}
			_ = json.NewEncoder(w).Encode(nomad.Events{Index: uint64(sent), Events: []nomad.Event{event}})
		}
	}
}
