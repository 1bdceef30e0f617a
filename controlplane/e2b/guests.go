package e2b

import "github.com/yurt-sandbox/yurt/controlplane/e2b/envd"

func (s *server) routeGuests() {
	handler := envd.Handler(s.service, s.log)
	for _, pattern := range envd.Patterns {
		s.mux.Handle(pattern, handler)
	}
}
