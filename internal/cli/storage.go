package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/yurt-sandbox/yurt/host"
)

const accessKeyVariable, secretKeyVariable = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"

// storageFlags say where snapshots go, for `up` and for a host's service.
type storageFlags struct {
	command *cobra.Command
	host.Storage
}

func addStorageFlags(command *cobra.Command) *storageFlags {
	f, flags := &storageFlags{command: command}, command.Flags()
	flags.StringVar(&f.Location, "storage", "", "where snapshots are kept: a directory, or s3://BUCKET/PREFIX with "+accessKeyVariable+" and "+secretKeyVariable+" set")
	flags.StringVar(&f.Endpoint, "s3-endpoint", "", "the S3 store's address, as https://HOST[:PORT]")
	flags.StringVar(&f.Region, "s3-region", "", "the bucket's region (default whichever the endpoint says)")
	// The local stack never consults a metadata service.
	if command.Name() == "host" {
		flags.BoolVar(&f.InstanceRole, "s3-instance-role", false, "take S3's keys from the EC2 instance's role, and not from the environment")
	}
	return f
}

// apply changes the settings that were given. The keys are read only with --storage,
// since the variables may otherwise be set for something else.
func (f *storageFlags) apply(storage *host.Storage) {
	given := f.command.Flags().Changed
	if given("storage") {
		if *storage = (host.Storage{Location: f.Location}); storage.Shared() {
			storage.AccessKey, storage.SecretKey = os.Getenv(accessKeyVariable), os.Getenv(secretKeyVariable)
		}
	}
	if given("s3-endpoint") {
		storage.Endpoint = f.Endpoint
	}
	if given("s3-region") {
		storage.Region = f.Region
	}
}
