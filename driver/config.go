package driver

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"reflect"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/yurt-sandbox/yurt/api/task"
	"github.com/yurt-sandbox/yurt/driver/cgroup"
	"github.com/yurt-sandbox/yurt/driver/nomadpb"
	"github.com/yurt-sandbox/yurt/driver/slot"
	"github.com/yurt-sandbox/yurt/internal/strictjson"
)

// pluginConfig is the config block of the Nomad client's plugin block.
type pluginConfig struct {
	DataDir        string `json:"data_dir"`
	SocketDir      string `json:"socket_dir"`
	Hypervisor     string `json:"hypervisor"`
	Firecracker    string `json:"firecracker"`
	Jailer         string `json:"jailer"`
	QEMU           string `json:"qemu"`
	Mke2fs         string `json:"mke2fs"`
	CacheMB        int    `json:"snapshot_cache_mb"`
	Cgroup         string `json:"cgroup"`
	FirstUID       int    `json:"first_uid"`
	HostUID        int    `json:"host_uid"`
	GatewayUID     int    `json:"gateway_uid"`
	OvercommitDisk bool   `json:"overcommit_disk"`
}

func defaultPluginConfig() pluginConfig {
	onPath := func(name string) string { path, _ := exec.LookPath(name); return path }
	return pluginConfig{
		DataDir:     "/var/lib/yurt/vms",
		SocketDir:   "/run/yurt",
		Hypervisor:  slot.AutoHypervisor,
		Firecracker: onPath("firecracker"),
		Jailer:      onPath("jailer"),
		QEMU:        onPath("qemu-system-x86_64"),
		Mke2fs:      onPath("mke2fs"),
		Cgroup:      "yurt",
		FirstUID:    900_000_000,
	}
}

func parsePluginConfig(packed []byte) (pluginConfig, error) {
	config := defaultPluginConfig()
	if err := unpack(packed, &config); err != nil {
		return config, err
	}
	return config, config.check()
}

func (c pluginConfig) check() error {
	if !filepath.IsLocal(c.Cgroup) || filepath.Clean(c.Cgroup) == "." {
		return fmt.Errorf("cgroup is %q, and must be a relative path such as \"yurt\"", c.Cgroup)
	}
	if c.FirstUID < 1<<16 || c.FirstUID > 1<<31-slot.UIDCount {
		return fmt.Errorf("first_uid is %d, and must start %d unused ids from 65536 to 2147483647", c.FirstUID, slot.UIDCount)
	}
	if c.CacheMB < 0 {
		return fmt.Errorf("snapshot_cache_mb is %d, and cannot be negative", c.CacheMB)
	}
	return nil
}

func (c pluginConfig) slotConfig(log *slog.Logger) slot.Config {
	return slot.Config{
		DataDir:        slot.DataDir(c.DataDir),
		Cgroup:         cgroup.Group(filepath.Clean(c.Cgroup)),
		FirstUID:       c.FirstUID,
		OvercommitDisk: c.OvercommitDisk,
		Hypervisor:     c.Hypervisor,
		Firecracker:    c.Firecracker,
		Jailer:         c.Jailer,
		QEMU:           c.QEMU,
		Mke2fs:         c.Mke2fs,
		CacheMB:        c.CacheMB,
		Log:            log,
	}
}

func (c pluginConfig) sockets() slot.Sockets {
	return slot.Sockets{Dir: c.SocketDir, HostUID: c.HostUID, GatewayUID: c.GatewayUID}
}

func (*driver) ConfigSchema(context.Context, *empty) (*nomadpb.Schema, error) {
	return schemaOf[pluginConfig](), nil
}

func (*driver) TaskConfigSchema(context.Context, *empty) (*nomadpb.Schema, error) {
	return schemaOf[task.Config](), nil
}

// schemaOf derives Nomad's schema from the struct, so that the two cannot differ.
func schemaOf[Config any]() *nomadpb.Schema {
	hclTypes := map[reflect.Kind]string{reflect.String: "string", reflect.Int: "number", reflect.Bool: "bool", reflect.Slice: "list(string)"}
	object := &nomadpb.SchemaNode_Object{Members: map[string]*nomadpb.SchemaNode{}}
	for field := range reflect.TypeFor[Config]().Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		attribute := &nomadpb.SchemaNode_Attribute{Name: name, HclType: hclTypes[field.Type.Kind()]}
		object.Members[name] = &nomadpb.SchemaNode{Kind: &nomadpb.SchemaNode_Attribute_{Attribute: attribute}}
	}
	return &nomadpb.Schema{Root: &nomadpb.SchemaNode{Kind: &nomadpb.SchemaNode_Object_{Object: object}}}
}

// unpack leaves alone the fields that the block does not set.
func unpack(packed []byte, into any) error {
	if len(packed) == 0 {
		return nil
	}
	attributes, err := msgpack.NewDecoder(bytes.NewReader(packed)).DecodeMap()
	if err != nil {
		return fmt.Errorf("read the config block: %w", err)
	}
	return strictjson.FromMap(attributes, into)
}
