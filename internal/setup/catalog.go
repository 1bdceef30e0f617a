package setup

import "fmt"

// A tool is a set of programs that are installed together.
type tool struct {
	name     string
	programs []string
	purpose  Purpose
	routes   []route // in order of preference

	dirVariable  string // an environment variable naming a directory to look in first
	dataFile     string // set when the tool is one file at a fixed path, not a program
	unprivileged bool   // run under other uids, so a copy must be Reachable
	oneDirectory bool   // the programs must be of one installation
	// vet rejects a copy that has the right name but cannot do the job.
	vet func(path string) error

	// fallback says what Yurt does without the tool. Having one makes it optional.
	fallback            string
	needsVirtualization bool
}

func (t tool) optional() bool { return t.fallback != "" }

var catalog = []tool{
	{
		name: "nomad", programs: []string{"nomad"}, purpose: Run, unprivileged: true,
		routes: []route{
			conda("nomad=1.11.3"),
			hashicorpRelease("nomad", "1.11.3", "19dac5642a2ba5305e6ff8efee06a708d760ebe4d1cd7936bc3dc526f477dc12"),
		},
	},
	{
		name: "consul", programs: []string{"consul"}, purpose: Run, unprivileged: true,
		routes: []route{
			conda("consul=1.7.3"), // the newest that conda-forge has
			hashicorpRelease("consul", "1.22.7", "fe25cecd8dd3552a8e5b0941cde1d79bb6004eac384aa45679dd1398f947201d"),
		},
	},
	{
		name: "vault", programs: []string{"vault"}, unprivileged: true,
		routes: []route{
			conda("vault=2.0.1"),
			hashicorpRelease("vault", "2.0.1", "c6ed3be36a750875906916716680322719920a102f98c9a0b3105ecff63b9e34"),
		},
	},
	{
		name: "postgresql", programs: []string{"postgres", "initdb"}, unprivileged: true, oneDirectory: true,
		routes: []route{aptPostgres{}, conda("postgresql")},
	},
	{
		name: "qemu", programs: []string{"qemu-system-x86_64"}, unprivileged: true,
		routes: []route{apt{"qemu-system-x86"}},
	},
	fromApt(Direct, "mmdebstrap", "mmdebstrap"),
	fromApt(Direct, "mke2fs", "e2fsprogs"),
	fromApt(Direct, "mkfs.btrfs", "btrfs-progs"),
	fromApt(Direct, "mount", "mount"),
	fromApt(Direct, "useradd", "passwd"),
	fromApt(Run, "ip", "iproute2"), // for Nomad's network fingerprint
	{
		// Ubuntu lacks it, and guest images are built from Debian's packages.
		name: "debian-archive-keyring", programs: []string{"debian-archive-keyring"},
		dataFile: "/usr/share/keyrings/debian-archive-keyring.gpg",
		routes:   []route{apt{"debian-archive-keyring"}},
	},
	{
		name: "firecracker", programs: []string{"firecracker", "jailer"}, dirVariable: "YURT_FIRECRACKER_DIR",
		fallback: "sandboxes will use QEMU emulation", needsVirtualization: true,
		routes: []route{release{
			url:    "https://github.com/firecracker-microvm/firecracker/releases/download/v1.16.1/firecracker-v1.16.1-x86_64.tgz",
			sha256: "382a02a869e4d6d5cb14c40577f9545e8458021ea8b0b2d3fc10ec14d9c242e6",
			members: map[string]string{
				"release-v1.16.1-x86_64/firecracker-v1.16.1-x86_64": "firecracker",
				"release-v1.16.1-x86_64/jailer-v1.16.1-x86_64":      "jailer",
			},
		}},
	},

	fromApt(Bench, "runc", "runc"),
	{
		name: "busybox", programs: []string{"busybox"}, purpose: Bench, vet: vetStatic,
		routes: []route{aptUnpack("busybox-static")},
	},
	{name: "nginx", programs: []string{"nginx"}, purpose: Bench, routes: []route{aptUnpack("nginx")}},

	{
		name: "golangci-lint", programs: []string{"golangci-lint"}, purpose: Test, vet: vetGolangciLint,
		routes: []route{
			conda("golangci-lint=2.12.2"),
			release{
				url:     "https://github.com/golangci/golangci-lint/releases/download/v2.12.2/golangci-lint-2.12.2-linux-amd64.tar.gz",
				sha256:  "8df580d2670fed8fa984aac0507099af8df275e665215f5c7a2ae3943893a553",
				members: map[string]string{"golangci-lint-2.12.2-linux-amd64/golangci-lint": "golangci-lint"},
			},
		},
	},
	fromApt(Test, "shellcheck", "shellcheck"),
	fromApt(Test, "curl", "curl"),
	// Completion is tried in each shell.
	fromApt(Test, "zsh", "zsh"),
	fromApt(Test, "fish", "fish"),
	{
		name: "bash-completion", programs: []string{"bash-completion"}, purpose: Test,
		dataFile: "/usr/share/bash-completion/bash_completion",
		routes:   []route{apt{"bash-completion"}},
	},
	fromApt(Test, "chromium", "chromium"), // drives the console
	{name: "prometheus", programs: []string{"prometheus"}, purpose: Test, vet: vetPrometheus, routes: []route{conda("prometheus=2.34")}},
	// conda-forge's package lacks it.
	{name: "promtool", programs: []string{"promtool"}, purpose: Test, routes: []route{aptUnpack("prometheus")}},
	// These two run E2B's SDKs.
	{name: "python", programs: []string{"python3"}, purpose: Test, vet: vetPython, routes: []route{apt{"python3-venv"}}},
	{name: "node", programs: []string{"node", "npm"}, purpose: Test, vet: vetNode, routes: []route{conda("nodejs=24")}},
	{
		name: "gcc", programs: []string{"gcc"}, purpose: Test, vet: vetGCC, // for go test -race
		routes: []route{apt{"gcc", "libc6-dev"}},
	},
	{
		// Part of QEMU on Debian 12 and Ubuntu 22.04; a package of its own since.
		name: "virtiofsd", programs: []string{"virtiofsd"}, purpose: Test,
		routes: []route{apt{"virtiofsd"}, apt{"qemu-system-common"}},
	},
	{
		name: "seaweedfs", programs: []string{"weed"}, purpose: Test, // an S3 server
		// 4.09 silently cuts long listings short.
		routes: []route{conda("seaweedfs=4.18")},
	},
	{
		name: "terraform", programs: []string{"terraform"}, purpose: Test, vet: vetTerraform,
		routes: []route{
			conda("terraform=1.15.5"),
			hashicorpRelease("terraform", "1.15.5", "702b2136af6728c8ff037f843dd2dbce2b7ad88786b7381d1d72aefa250f601c"),
		},
	},
	terraformProvider(Test, "vault", "5.9.0"),
	terraformProvider(Test, "consul", "2.23.0"),

	terraformProvider(Fleet, "aws", "6.46.0"),
	terraformProvider(Fleet, "random", "3.9.0"),
	fromApt(Fleet, "qemu-img", "qemu-utils"),
	// Debian's has the QEMU and Amazon builders built in. Later ones download them.
	fromApt(Fleet, "packer", "packer"),
	fromApt(Fleet, "jq", "jq"), // this and the next two are for a fleet's boot scripts
	fromApt(Fleet, "openssl", "openssl"),
	{
		name: "postgresql-client", programs: []string{"pg_dump", "pg_restore"}, purpose: Fleet,
		routes: []route{apt{"postgresql-client"}, conda("postgresql")},
	},
}

func fromApt(p Purpose, program, pkg string) tool {
	return tool{name: program, programs: []string{program}, purpose: p, routes: []route{apt{pkg}}}
}

func hashicorpRelease(name, version, sha256 string) release {
	return release{
		url:     fmt.Sprintf("https://releases.hashicorp.com/%[1]s/%[2]s/%[1]s_%[2]s_linux_amd64.zip", name, version),
		sha256:  sha256,
		members: map[string]string{name: name},
	}
}
