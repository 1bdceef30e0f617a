package httpserve

import (
	"crypto/tls"
	"sync"
	"time"
)

const reloadEvery = 5 * time.Second

// Certificate serves the chain and key in one PEM file, and follows changes to it. While
// that cannot be read, it keeps the last. With no path there is no TLS.
func Certificate(path string) (*tls.Config, error) {
	if path == "" {
		return nil, nil
	}
	first, err := tls.LoadX509KeyPair(path, path)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	current, read := &first, time.Now()
	return &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
		mu.Lock()
		defer mu.Unlock()
		if time.Since(read) > reloadEvery {
			if fresh, err := tls.LoadX509KeyPair(path, path); err == nil {
				current = &fresh
			}
			read = time.Now()
		}
		return current, nil
	}}, nil
}
