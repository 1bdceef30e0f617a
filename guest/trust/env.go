package trust

import (
	"maps"
	"slices"
)

const (
	// rootsFile holds the gateway's roots alone. Node parses it on every start,
	// and has the public ones built in.
	rootsFile   = "/etc/ssl/yurt-roots.pem"
	sudoersFile = "/etc/sudoers.d/yurt-trust"
)

func variables(bundle, keystore string) map[string]string {
	return map[string]string{
		"SSL_CERT_FILE":                    bundle, // OpenSSL, httpx, uv, Go
		"REQUESTS_CA_BUNDLE":               bundle, // pip too
		"CURL_CA_BUNDLE":                   bundle,
		"GIT_SSL_CAINFO":                   bundle,
		"GRPC_DEFAULT_SSL_ROOTS_FILE_PATH": bundle,
		"NODE_EXTRA_CA_CERTS":              rootsFile,
		// Java announces this on stderr, but nothing else reaches a JDK from a tarball.
		"JAVA_TOOL_OPTIONS": "-Djavax.net.ssl.trustStore=" + keystore,
	}
}

// keepUnderSudo names values too, so that no user can pass options of their own to root's Java.
func (s *Stores) keepUnderSudo() error {
	var text []byte
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		text = append(text, `Defaults env_keep += "`+name+"="+s.env[name]+"\"\n"...)
	}
	return replace(s.path(sudoersFile), text, 0o440)
}
