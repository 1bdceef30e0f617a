package store

import (
	"context"
	"maps"
	"slices"
)

// Changes says where the record has changed. Triggers note that in the transaction that does it.
type Changes struct {
	// Hosts may have other sandboxes than before, and Gateways other policies.
	Hosts, Gateways []string
	// Snapshots have been deleted.
	Snapshots []string
}

// TakeChanges returns those since it was last called. After an error some may be lost. So are all
// in a crash of the database, which also ends the leader's term.
func (s *Store) TakeChanges(ctx context.Context) (changes Changes, _ error) {
	notes, err := all[struct {
		Kind, Name string
		Owner
	}](ctx, s.db, `WITH taken AS (DELETE FROM changes RETURNING *) SELECT DISTINCT kind, name, organisation_id, project_id, user_id, sandbox_id FROM taken`)
	for _, note := range notes {
		var reached map[string][]string
		switch note.Kind {
		case "host":
			changes.Hosts = append(changes.Hosts, note.Name)
		case "gateway":
			changes.Gateways = append(changes.Gateways, note.Name)
		case "snapshot":
			changes.Snapshots = append(changes.Snapshots, note.Name)
		case "secret":
			reached, err = s.UsingSecret(ctx, SecretKey{note.Project, note.Name})
		case "credential", "ceiling":
			reached, err = s.Affected(ctx, note.Owner, note.Name)
		}
		if err != nil {
			break
		}
		changes.Gateways = slices.AppendSeq(changes.Gateways, maps.Keys(reached))
	}
	return changes, err
}
