package e2b

func (s *server) routeTemplates() {}
