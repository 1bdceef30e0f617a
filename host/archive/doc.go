// Package archive stores VM snapshots in a bucket, at a cost that follows what
// changed.
//
// # Format
//
//	manifests/<space>/<id>
//	chunks/<space>/<hh>/<hash>.<upload>
//	claims/<expiry>.<random>
//	notices/<expiry>.<random>
//
// A space is a project, whose objects are encrypted, or the templates' space,
// whose objects are not, and to whose chunks any project's manifests may refer.
//
// Files are cut into chunks of 256 KiB, and chunks of zeros are left out. A chunk's
// hash is the SHA-256 of its content; in a project, the HMAC of that. Its object is
// a version byte and a zstd frame; in a project, the frame is sealed by AES-256-GCM
// under a key derived from the project's key and the object's name. <upload> is the
// random id of the Save that wrote the object, so a name that has been deleted never
// comes back. A Save finds chunks by hash, in the snapshots that it is told of.
//
// Every other object is a record: four bytes of magic, a 16-bit version, a payload,
// and the SHA-256 of all that. Numbers are big-endian, and a list or string follows
// its 32-bit length. A manifest's payload is
//
//	public: upload, key id, space, id, [upload, shared, [hash]]
//	body:   metadata, chunk size, 3 × (present, size, [position, reference])
//
// where a reference counts through the public hashes. In a project the body is sealed
// as a chunk is, with the public part as associated data. So Collect needs no key,
// and the store sees which chunks a snapshot uses, but not where. A manifest names
// all of its chunks and no other manifest.
//
// # Collection
//
// Save and Collect each announce themselves, then look for the other:
//
//	Save                                    Collect
//	1. put a claim on its own upload and    1. list chunks; drop those that a claim,
//	   on those it may borrow chunks from      then those that a manifest, refers to
//	2. read the notices, and borrow no      2. put a notice that names the rest
//	   chunk that they name                 3. read claims, then manifests, again,
//	3. borrow only from manifests that         and drop what they refer to
//	   are still there                      4. check that the notice is still there
//	4. put the other chunks                 5. delete the notice, and the chunks
//	5. check the claim; put the manifest
//	6. check the claim, and delete it
//
// If the claim came before the notice, Collect's step 3 sees it, or the manifest that
// replaced it. If it came after, Save sees the notice; or else Collect has decided
// already, and no manifest that is still there holds a chunk that it chose. Neither
// waits for the other, any number of each may run, and a delete that arrives late is
// harmless.
//
// Collect deletes the claims and notices of dead processes once they expire. Save
// puts no manifest after its deadline, SaveLimit at most, and its claim lasts for
// ClaimSlack beyond. The one assumption about time is that the difference between two
// hosts' clocks, plus the time that a put can take to land, is under ClaimSlack. If
// it is not, step 6 still keeps Save from reporting success. The bucket must be
// consistent as bucket.Bucket describes.
package archive
