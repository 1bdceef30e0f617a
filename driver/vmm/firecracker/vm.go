package firecracker

import (
	"context"
	"errors"
	"fmt"
	"net"
	"path/filepath"
	"time"

	sdk "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/operations"
	"github.com/go-openapi/runtime"
	"github.com/go-openapi/strfmt"

	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/driver/netns"
	"github.com/yurt-sandbox/yurt/driver/vmm"
	"github.com/yurt-sandbox/yurt/internal/beacon"
)

// vm uses the SDK's API client and not its Machine, which ends a VM with its
// context, cannot attach to a running one, and gives each request only 500 ms.
type vm struct {
	root      string
	transport runtime.ClientTransport
	api       *operations.Client
}

// Attach implements vmm.Hypervisor.
func (*Hypervisor) Attach(dir string) vmm.VM {
	root := rootLink(dir)
	transport := sdk.NewUnixSocketTransport(filepath.Join(root, apiSocket), nil, false)
	return &vm{root: root, transport: transport, api: operations.New(transport, strfmt.Default)}
}

// Close has nothing to do: the client's idle connection ends with the process.
func (*vm) Close() {}

func (v *vm) Pause(ctx context.Context) error { return v.setState(ctx, models.VMStatePaused) }

func (v *vm) Resume(ctx context.Context) error { return v.setState(ctx, models.VMStateResumed) }

func (v *vm) setState(ctx context.Context, state string) error {
	_, err := v.api.PatchVM(operations.NewPatchVMParamsWithContext(ctx).WithBody(&models.VM{State: &state}))
	return err
}

func (v *vm) Start(ctx context.Context, spec vmm.Spec) error {
	if err := v.awaitAPI(ctx); err != nil {
		return err
	}
	if err := v.limitSerial(ctx); err != nil {
		return err
	}
	if spec.Snapshot != "" {
		return v.loadSnapshot(ctx)
	}
	if err := v.configure(ctx, spec); err != nil {
		return fmt.Errorf("configure Firecracker: %w", err)
	}
	_, err := v.api.CreateSyncAction(operations.NewCreateSyncActionParamsWithContext(ctx).
		WithInfo(&models.InstanceActionInfo{ActionType: new(models.InstanceActionInfoActionTypeInstanceStart)}))
	return err
}

func (v *vm) awaitAPI(ctx context.Context) error {
	for {
		if conn, err := new(net.Dialer).DialContext(ctx, "unix", filepath.Join(v.root, apiSocket)); err == nil {
			return conn.Close()
		}
		if !beacon.Sleep(ctx, 2*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
}

func (v *vm) configure(ctx context.Context, spec vmm.Spec) error {
	_, machineErr := v.api.PutMachineConfiguration(operations.NewPutMachineConfigurationParamsWithContext(ctx).
		WithBody(&models.MachineConfiguration{VcpuCount: new(int64(spec.VCPUs)), MemSizeMib: new(int64(spec.MemoryMB)), TrackDirtyPages: true}))
	_, bootErr := v.api.PutGuestBootSource(operations.NewPutGuestBootSourceParamsWithContext(ctx).
		WithBody(&models.BootSource{
			KernelImagePath: new("/" + vmm.KernelFile),
			InitrdPath:      "/" + vmm.InitramfsFile,
			BootArgs:        vmm.KernelArgs + " reboot=k pci=off",
		}))
	var diskErr error
	for _, name := range vmm.Drives() {
		diskErr = errors.Join(diskErr, v.addDrive(ctx, name))
	}
	networkLimit := &models.RateLimiter{Bandwidth: perSecond(vmm.NetworkBytesPerSecond)}
	_, networkErr := v.api.PutGuestNetworkInterfaceByID(operations.NewPutGuestNetworkInterfaceByIDParamsWithContext(ctx).WithIfaceID("net").
		WithBody(&models.NetworkInterface{
			IfaceID:       new("net"),
			HostDevName:   new(netns.Tap),
			GuestMac:      agent.GuestMAC,
			RxRateLimiter: networkLimit,
			TxRateLimiter: networkLimit,
		}))
	return errors.Join(machineErr, bootErr, diskErr, networkErr, v.addEntropy(ctx))
}

func (v *vm) addDrive(ctx context.Context, name string) error {
	_, err := v.api.PutGuestDriveByID(operations.NewPutGuestDriveByIDParamsWithContext(ctx).WithDriveID(name).
		WithBody(&models.Drive{
			DriveID:      &name,
			PathOnHost:   new("/" + name),
			IsRootDevice: new(false), // The initramfs mounts it.
			IsReadOnly:   new(false),
			CacheType:    new(models.DriveCacheTypeWriteback), // The default ignores the guest's flush.
			RateLimiter:  &models.RateLimiter{Bandwidth: perSecond(vmm.DiskBytesPerSecond), Ops: perSecond(vmm.DiskOpsPerSecond)},
		}))
	return err
}

// Resize names the same file again, which makes Firecracker measure it.
func (v *vm) Resize(ctx context.Context, drive int, _ int64) error {
	name := vmm.VolumeFile(drive)
	_, err := v.api.PatchGuestDriveByID(operations.NewPatchGuestDriveByIDParamsWithContext(ctx).WithDriveID(name).
		WithBody(&models.PartialDrive{DriveID: &name, PathOnHost: "/" + name}))
	return err
}

func perSecond(tokens int64) *models.TokenBucket {
	return new(sdk.TokenBucketBuilder{}.WithBucketSize(tokens).WithRefillDuration(time.Second).Build())
}

func (v *vm) Save(ctx context.Context, dir string) error {
	_, err := v.api.CreateSnapshot(operations.NewCreateSnapshotParamsWithContext(ctx).
		WithBody(&models.SnapshotCreateParams{
			MemFilePath: new("/" + vmm.MemoryFile), SnapshotPath: new("/" + vmm.StateFile),
			// All that differs from zeros, which leaves the file sparse.
			SnapshotType: models.SnapshotCreateParamsSnapshotTypeDiff,
		}))
	if err != nil {
		return err
	}
	for _, name := range []string{vmm.MemoryFile, vmm.StateFile} {
		if err := vmm.Keep(filepath.Join(v.root, name), filepath.Join(dir, name), 0o444); err != nil {
			return err
		}
	}
	return nil
}
