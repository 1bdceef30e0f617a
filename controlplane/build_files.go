package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/controlplane/store"
)

const (
	uploadTicketLife = time.Hour
	// The uploads that are kept for another build leave room for those of the next.
	maxCachedFileBytes = maxAllContextBytes / 4
	cachedFileGrace    = 10 * time.Minute
)

var filesHash = regexp.MustCompile(`^[0-9A-Za-z_-]{1,128}$`)

// UploadBuildContext keeps a tar in the database, where any replica can read it.
func (s *Service) UploadBuildContext(ctx context.Context, caller Caller, content io.Reader) (api.BuildContext, error) {
	id, err := s.store.BeginBuildContext(ctx, caller.Project)
	buffer := make([]byte, partBytes)
	for total, last := 0, false; err == nil && !last; {
		var part []byte
		part, err = fill(content, buffer)
		if total, last = total+len(part), errors.Is(err, io.EOF); err == nil || last {
			err = tooLarge("the context", total, MaxContextBytes)
		} else if api.CodeOf(err) == "" {
			err = invalid("the body was cut short, so the upload was given up")
		}
		if err == nil {
			err = s.store.AppendBuildContext(ctx, id, part, last, maxAllContextBytes)
		}
	}
	if err != nil {
		_ = s.store.DropBuildContext(s.life, id)
	}
	if errors.Is(err, store.ErrConflict) {
		err = api.Problemf(api.CodeRateLimited, "the organisation has %d GiB of contexts that no build has finished with; try again later", maxAllContextBytes>>30)
	}
	return api.BuildContext{ID: id}, err
}

// UploadTicket lets whoever has it upload the files of one hash, with no key.
type UploadTicket struct {
	Hash string
	// Expiry is in Unix seconds.
	Expiry int64
	Pass   string
}

func (t UploadTicket) subject() string { return fmt.Sprint(t.Expiry, " ", t.Hash) }

// BuildFiles reports whether the project has the upload that a recipe's copy names by this hash.
func (s *Service) BuildFiles(ctx context.Context, caller Caller, hash string) (present bool, _ UploadTicket, err error) {
	ticket := UploadTicket{Hash: hash, Expiry: time.Now().Add(uploadTicketLife).Unix()}
	if !filesHash.MatchString(hash) {
		return false, ticket, invalid("the hash of the files must be up to 128 letters and digits")
	}
	key, err := s.tokenKey(ctx)
	if err != nil {
		return false, ticket, err
	}
	ticket.Pass = key.pass(uploadPass, caller.KeyID, ticket.subject())
	held, err := s.store.HoldBuildFiles(ctx, caller.Project, []string{hash})
	return len(held) > 0, ticket, err
}

// AdmitUpload is Admit for the holder of a ticket, who may then call UploadBuildFiles with its hash.
func (s *Service) AdmitUpload(ctx context.Context, ticket UploadTicket) (Admission, error) {
	if time.Now().Unix() > ticket.Expiry {
		return Admission{}, store.KeyEnded("has expired")
	}
	return s.admitPass(ctx, ticket.Pass, uploadPass, ticket.subject(), "uploadBuildContext")
}

// UploadBuildFiles keeps a tar, which may be gzipped, for up to an hour after it was last asked for.
func (s *Service) UploadBuildFiles(ctx context.Context, caller Caller, hash string, content io.Reader) error {
	if err := s.store.EvictBuildFiles(ctx, caller.Org, maxCachedFileBytes, cachedFileGrace); err != nil {
		return err
	}
	uploaded, err := s.UploadBuildContext(ctx, caller, content)
	if err != nil {
		return err
	}
	return s.store.NameBuildFiles(ctx, caller.Project, hash, uploaded.ID)
}
