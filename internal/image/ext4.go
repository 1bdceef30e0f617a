package image

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/yurt-sandbox/yurt/internal/setup"
)

// ext4Config stands in for the host's mke2fs.conf, whose features change from
// one release to the next and may be more than the guest kernel can grow.
const ext4Config = `[defaults]
	base_features = sparse_super,large_file,filetype,resize_inode,dir_index,ext_attr
	default_mntopts = acl,user_xattr
	enable_periodic_fsck = 0
[fs_types]
	ext4 = {
		features = has_journal,extent,huge_file,flex_bg,metadata_csum,64bit,dir_nlink,extra_isize
	}
`

var ext4Options = []string{
	"-q", "-t", "ext4", "-T", "default", "-b", "4096", "-I", "256", "-i", "16384", "-m", "0", "-J", "size=32",
	// Lazy initialisation would have every guest dirty its own copy of the
	// tables. The tree's xattrs would be the build host's security labels.
	"-E", "resize=256G,lazy_itable_init=0,lazy_journal_init=0,no_copy_xattrs,root_owner=0:0",
}

// makeExt4 writes the tree at root as a sparse 1 GiB image.
func makeExt4(ctx context.Context, disk, root, work string) error {
	mke2fs, err := setup.Find("mke2fs")
	if err != nil {
		return err
	}
	config := filepath.Join(work, "mke2fs.conf")
	if err := os.WriteFile(config, []byte(ext4Config), 0o600); err != nil {
		return err
	}
	args := slices.Concat(ext4Options, []string{"-d", root, disk, "1G"})
	return runTool(ctx, []string{"MKE2FS_CONFIG=" + config}, mke2fs, args...)
}
