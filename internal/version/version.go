// Package version names this release of Yurt.
package version

// Number is the release's semantic version. A build can set it with the linker's -X.
var Number = "0.1.0"
