// Package registry pulls OCI images for a project. Tenants choose the hosts, so it reaches
// only the addresses that their sandboxes could.
package registry

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/yurt-sandbox/yurt/api"
	"github.com/yurt-sandbox/yurt/api/agent"
	"github.com/yurt-sandbox/yurt/gateway/upstream"
)

const (
	maxDocumentBytes = 4 << 20
	maxLayers        = 256
)

var platform = v1.Platform{OS: "linux", Architecture: "amd64"}

// Host returns the name that a registry's login is kept under.
func Host(text string) (string, error) {
	registry, err := name.NewRegistry(text, name.StrictValidation)
	if err != nil {
		return "", api.Problemf(api.CodeInvalidRequest, "%.100q is not a registry's host; give it without a scheme or a path", text)
	}
	return registry.RegistryStr(), nil
}

// Parse reads an image's name as Docker does.
func Parse(text string) (name.Reference, error) {
	reference, err := name.ParseReference(text)
	if err != nil {
		return nil, api.Problemf(api.CodeInvalidRequest, "%.200q is not an image's name, such as python:3.13-slim", text)
	}
	return reference, nil
}

// Puller is one project's way to registries.
type Puller struct {
	Network *upstream.Network
	// Project is "organisation/project".
	Project string
	// Login returns the zero value for a host that the project has none for.
	Login func(ctx context.Context, host string) (api.RegistryLogin, error)
}

// Image is one whose layers have yet to be read.
type Image struct {
	// Name has the digest of what the tag named, which may be an index.
	Name    string
	Digest  string
	Config  v1.Config
	Layers  []Layer
	puller  Puller
	request name.Reference
}

// Layer is one of an image's, lowest first.
type Layer struct {
	Size   int64
	Digest string
}

// with calls use under a deadline for each silence, and then closes its connections.
func (p Puller) with(ctx context.Context, reference name.Reference, use func(...remote.Option) error) error {
	login, err := p.Login(ctx, reference.Context().RegistryStr())
	if err != nil {
		return err
	}
	auth := authn.Anonymous
	if login.Username != "" {
		auth = &authn.Basic{Username: login.Username, Password: login.Password}
	}
	guarded := p.transport()
	defer guarded.CloseIdleConnections()
	return explain(reference, use(remote.WithContext(ctx), remote.WithAuth(auth), remote.WithTransport(guarded), remote.WithPlatform(platform),
		remote.WithUserAgent("yurt"), remote.WithRetryBackoff(remote.Backoff{Duration: 200 * time.Millisecond, Factor: 3, Steps: 3})))
}

// Resolve returns the image by its digest. Registries do not count this as a pull.
func (p Puller) Resolve(ctx context.Context, reference name.Reference) (resolved name.Digest, err error) {
	if digest, ok := reference.(name.Digest); ok {
		return digest.Context().Digest(digest.DigestStr()), nil
	}
	err = p.with(ctx, reference, func(options ...remote.Option) error {
		found, err := remote.Head(reference, options...)
		if _, refused := errors.AsType[*transport.Error](err); refused {
			// The answer to a HEAD has no reason in it.
			var whole *remote.Descriptor
			if whole, err = remote.Get(reference, options...); err == nil {
				found = &whole.Descriptor
			}
		}
		if err == nil {
			resolved = reference.Context().Digest(found.Digest.String())
		}
		return err
	})
	return resolved, err
}

// Describe reads an image's manifest and configuration.
func (p Puller) Describe(ctx context.Context, reference name.Reference) (*Image, error) {
	image := &Image{puller: p, request: reference}
	return image, p.with(ctx, reference, func(options ...remote.Option) error {
		found, err := remote.Get(reference, options...)
		if err != nil {
			return err
		}
		image.Digest, image.Name = found.Digest.String(), reference.Context().Digest(found.Digest.String()).Name()
		chosen, err := found.Image()
		if err != nil {
			return err
		}
		manifest, err := chosen.Manifest()
		if err != nil {
			return err
		}
		if size := manifest.Config.Size; size < 0 || size > maxDocumentBytes || len(manifest.Layers) > maxLayers {
			return fmt.Errorf("it is over the limit of %d layers or %d MiB of configuration", maxLayers, maxDocumentBytes>>20)
		}
		config, err := chosen.ConfigFile()
		switch {
		case err != nil:
			return err
		case config.Architecture != "" && !config.Platform().Satisfies(platform):
			return fmt.Errorf("it is for %s, and sandboxes are %s", config.Platform(), platform)
		}
		image.Config = config.Config
		for _, layer := range manifest.Layers {
			if !layer.MediaType.IsLayer() {
				return fmt.Errorf("it holds a %s, which is not a layer", layer.MediaType)
			}
			image.Layers = append(image.Layers, Layer{layer.Size, layer.Digest.String()})
		}
		return nil
	})
}

// Read writes a layer as a plain tar. It fails, at the latest at the end, unless the bytes have the layer's digest.
func (i *Image) Read(ctx context.Context, layer Layer, w io.Writer) error {
	return i.puller.with(ctx, i.request, func(options ...remote.Option) error {
		blob, err := remote.Layer(i.request.Context().Digest(layer.Digest), options...)
		if err != nil {
			return err
		}
		content, err := blob.Compressed()
		if err != nil {
			return err
		}
		defer content.Close()
		return decompress(w, content)
	})
}

func explain(reference name.Reference, err error) error {
	if err == nil {
		return nil
	} else if problem, ok := errors.AsType[*api.Problem](err); ok {
		return problem
	}
	code, cause := api.CodeImageUnavailable, agent.Printable(err.Error(), 400)
	refusal, refused := errors.AsType[*transport.Error](err)
	_, notJSON := errors.AsType[*json.SyntaxError](err)
	switch {
	case notJSON:
		cause = "what " + reference.Context().RegistryStr() + " sent is no image's manifest or settings; is that a registry?"
	case refused && (refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden):
		cause = "it does not exist, or needs a login that works; see `yurt registry login " + reference.Context().RegistryStr() + "`"
	case refused && refusal.StatusCode == http.StatusNotFound:
		cause = "the registry has no such image or tag"
	case refused && refusal.Temporary() || errors.Is(err, errUnreachable):
		code = api.CodeRegistryUnreachable
	}
	return api.Problemf(code, "image %s cannot be pulled: %s", reference, cause)
}
