package controlplane

import (
	"crypto/tls"
	"errors"
	"strings"

	"github.com/yurt-sandbox/yurt/api"
)

// hostFailure names the kind of cause. Its text goes to the log alone, since it has
// the cluster's addresses and paths.
func hostFailure(host string, err error, advice string) error {
	cause := "is not answering"
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted || strings.Contains(err.Error(), "remote error: tls") {
		cause = "and the control plane do not accept each other's certificates"
	} else if api.CodeOf(err) != "" {
		cause = "answers, but its driver is down or has failed"
	}
	return api.Problemf(api.CodeUnavailable, "host %s %s; %s", host, cause, advice)
}
