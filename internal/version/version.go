// Package version names this release of Yurt.
package version

// Number is the release's semantic version.
const Number = "0.1.0"
