package host

import (
	"context"
	"errors"
	"net/netip"
	"reflect"
	"strconv"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/yurt-sandbox/yurt/api/hostapi"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

const (
	// The driver answers at least every five seconds, and each answer renews this.
	checkTTL      = 15 * time.Second
	renewInterval = 3 * time.Second
	retryInterval = 200 * time.Millisecond
	// settleDelay batches a burst's changes, and keeps the work that follows a claim
	// from competing with the sandbox's first command.
	settleDelay = 50 * time.Millisecond
)

type services = map[string]*consul.AgentServiceRegistration

// publisher keeps Consul's view of the host in step with the driver's.
type publisher struct {
	config  Config
	address netip.AddrPort
	driver  hostapi.Slots
	// published is nil when Consul's state is unknown.
	published services
	renewed   time.Time
	warm      int
}

func (p *publisher) run(ctx context.Context) {
	var version uint64
	var lastErr error
	for ctx.Err() == nil {
		inventory, err := p.driver.Inventory(ctx, version)
		if err == nil {
			err = p.publish(ctx, inventory)
		}
		version = inventory.Version
		if err != nil && ctx.Err() == nil {
			if lastErr == nil {
				p.config.Log.Warn("cannot publish capacity; retrying", "error", err)
			}
			p.withdraw(err.Error())
			version = 0
			beacon.Sleep(ctx, retryInterval)
		}
		lastErr = err
	}
	p.withdraw("the host service has stopped")
}

func (p *publisher) publish(ctx context.Context, inventory hostapi.Inventory) error {
	wanted, warm := p.describe(inventory)
	// A new warm slot may have a create waiting for it, so that goes out at once.
	if warm <= p.warm && !reflect.DeepEqual(wanted, p.published) {
		beacon.Sleep(ctx, settleDelay)
		var err error
		if inventory, err = p.driver.Inventory(ctx, 0); err != nil {
			return err
		}
		wanted, warm = p.describe(inventory)
	}
	p.warm = warm

	agent, options := p.config.Consul.Agent(), new(consul.QueryOptions).WithContext(ctx)
	if p.published == nil {
		if err := p.adopt(options); err != nil {
			return err
		}
	}
	renew := time.Since(p.renewed) > renewInterval
	var errs []error
	for id, service := range wanted {
		if !reflect.DeepEqual(service, p.published[id]) {
			errs = append(errs, agent.ServiceRegisterOpts(service, consul.ServiceRegisterOpts{}.WithContext(ctx)))
		}
		if renew {
			errs = append(errs, agent.UpdateTTLOpts(service.Check.CheckID, "", consul.HealthPassing, options))
		}
	}
	for id := range p.published {
		if wanted[id] == nil {
			errs = append(errs, agent.ServiceDeregisterOpts(id, options))
		}
	}
	if p.published = wanted; renew {
		p.renewed = time.Now()
	}
	return errors.Join(errs...)
}

// probe fails unless the agent answers, and knows of a leader.
func (p *publisher) probe(ctx context.Context) error {
	leader, err := p.config.Consul.Status().LeaderWithQueryOptions(new(consul.QueryOptions).WithContext(ctx))
	if err == nil && leader == "" {
		return errors.New("Consul has no leader")
	}
	return err
}

// adopt learns what an earlier process left registered, so that it can be removed.
func (p *publisher) adopt(options *consul.QueryOptions) error {
	registered, err := p.config.Consul.Agent().ServicesWithFilterOpts("", options)
	if err != nil {
		return err
	}
	p.published, p.renewed = services{}, time.Time{}
	for id, service := range registered {
		if service.Service == hostapi.PoolService && service.Meta[hostapi.MetaHost] == p.config.Name {
			p.published[id] = nil
		}
	}
	return nil
}

// withdraw fails the checks but stays registered, so that the control plane still
// knows where the host's running sandboxes are.
func (p *publisher) withdraw(reason string) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for id := range p.published {
		_ = p.config.Consul.Agent().UpdateTTLOpts(checkID(id), reason, consul.HealthCritical, new(consul.QueryOptions).WithContext(ctx))
	}
	p.published = nil
}

func (p *publisher) describe(inventory hostapi.Inventory) (described services, warm int) {
	described = services{}
	add := func(name, suffix string, meta map[string]string) *consul.AgentServiceRegistration {
		id := name + "-" + p.config.Name + suffix
		meta[hostapi.MetaHost] = p.config.Name
		described[id] = &consul.AgentServiceRegistration{
			ID: id, Name: name, Address: p.address.Addr().String(), Port: int(p.address.Port()), Meta: meta,
			Check: &consul.AgentServiceCheck{CheckID: checkID(id), TTL: checkTTL.String(), Status: consul.HealthPassing},
		}
		return described[id]
	}
	self := add(hostapi.HostService, "", map[string]string{
		hostapi.MetaGateway:     p.config.Gateway,
		hostapi.MetaHypervisor:  inventory.Hypervisor,
		hostapi.MetaClass:       hostapi.ClassDigest(inventory.Class),
		hostapi.MetaSharedStore: strconv.FormatBool(p.config.Storage.Shared()),
		hostapi.MetaMemoryMB:    strconv.Itoa(inventory.MemoryMB),
	})
	for _, template := range inventory.Templates {
		self.Tags = append(self.Tags, hostapi.TemplateTag+template)
	}

	counts := map[string]map[hostapi.SlotState]int{}
	for _, slot := range inventory.Slots {
		if slot.State == hostapi.SlotEnded {
			continue
		}
		if counts[slot.Pool] == nil {
			counts[slot.Pool] = map[hostapi.SlotState]int{}
		}
		counts[slot.Pool][slot.State]++
	}
	for pool, count := range counts {
		warm += count[hostapi.SlotWarm]
		add(hostapi.PoolService, "."+pool, map[string]string{
			hostapi.MetaPool:     pool,
			hostapi.MetaWarm:     strconv.Itoa(count[hostapi.SlotWarm]),
			hostapi.MetaStarting: strconv.Itoa(count[hostapi.SlotStarting]),
			hostapi.MetaClaimed:  strconv.Itoa(count[hostapi.SlotClaimed]),
		})
	}
	return described, warm
}

func checkID(serviceID string) string { return "service:" + serviceID }
