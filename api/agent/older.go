package agent

// ErrUnknownOperation is the refusal of an agent that is older than its host, as one in a
// stored snapshot can be. Every agent has had these words.
var ErrUnknownOperation = Errorf(CodeInvalid, "this sandbox's agent does not know the operation")

const olderAgentAdvice = ", since it is from an earlier version of Yurt; reboot the sandbox, or build its template again"

// wireRequest is a request's JSON.
type wireRequest struct {
	Request
	// Extended hides a request from an older agent, which would ignore some of its fields
	// and do the rest. That agent then finds no operation, and refuses.
	Extended *Request `json:"extended,omitempty"`
}

func (r Request) onWire() wireRequest {
	if r.Start != nil && r.Start.extended() || r.File != nil && r.File.extended() {
		return wireRequest{Extended: &r}
	}
	return wireRequest{Request: r}
}

func (s *Start) extended() bool {
	return s.User == UsualUser || s.Tag != "" || s.FromHome || len(s.BaseEnv) > 0
}

func (f *File) extended() bool {
	return f.User == UsualUser || len(f.Labels) > 0 || f.Detail || f.WithEntries
}
