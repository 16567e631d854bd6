package push

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/nixstore"
)

const (
	storeFolder = "/nix/store"
	stateFolder = "/nix/var/nix"
	// diskWords is the number of words that describe_disk prints.
	diskWords = 5
)

// A DiskError means that the host has no room for the missing paths.
type DiskError struct {
	// Folder is on the disk concerned: the store, or else Nix's database.
	Folder string
	// Need and Free are in bytes, as they were before the copy.
	Need, Free int64
	// Inodes is set when it is not bytes that the disk lacks, but inodes.
	Inodes bool
	// Filled is set when the copy had begun, and the disk ran out on the way.
	Filled bool
}

func (e *DiskError) Error() string {
	disk := "the disk that holds " + e.Folder + " on the host"
	need, free := megabytes(e.Need), megabytes(e.Free)
	switch {
	case e.Inodes:
		return fmt.Sprintf("%s has too few free inodes for the missing paths, whatever space is left; "+
			"`df -i %s` counts them, and deleting files frees them", disk, e.Folder)
	case strings.HasSuffix(e.Folder, stateFolder):
		return disk + " is full, so Nix cannot write its database"
	case e.Filled:
		return fmt.Sprintf("%s filled up while copying %s; it had %s free", disk, need, free)
	default:
		return fmt.Sprintf("%s has %s free, and the missing paths need %s", disk, free, need)
	}
}

// A disk is what statfs says of a file system. A total of zero means that it has no such
// limit or does not tell, as with the inodes of btrfs.
type disk struct {
	freeBytes, totalBytes   int64
	freeInodes, totalInodes int64
}

// parseDisk reads the words of describe_disk. What is not a number counts as not told.
func parseDisk(words []string) disk {
	var numbers [diskWords]int64
	for i := range numbers {
		n, err := strconv.ParseInt(words[i], 10, 64)
		if err != nil {
			return disk{}
		}
		numbers[i] = n
	}
	blockSize := numbers[0]
	return disk{
		freeBytes:   numbers[1] * blockSize,
		totalBytes:  numbers[2] * blockSize,
		freeInodes:  numbers[3],
		totalInodes: numbers[4],
	}
}

func (d disk) lacksBytes(n int64) bool  { return d.totalBytes > 0 && d.freeBytes < n }
func (d disk) lacksInodes(n int64) bool { return d.totalInodes > 0 && d.freeInodes < n }

// A diskCheck is what a copy needed and what the store's disk had free before it, in bytes.
type diskCheck struct{ need, free int64 }

// A diskReport is the answer of disk.sh.
type diskReport struct {
	store, state disk
	// minFree is set if the host's Nix collects garbage when its disk runs low.
	minFree bool
}

// inspectDisks takes a session of its own, so it is for when something is already wrong.
func (p *push) inspectDisks(ctx context.Context) (diskReport, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	session, err := p.host().startOrDial(ctx, diskScript)
	if err != nil {
		return diskReport{}, err
	}
	defer session.Close()
	_, words, err := session.readGreeting()
	if err != nil {
		return diskReport{}, session.explain(err)
	}
	if len(words) < 2*diskWords {
		return diskReport{}, fmt.Errorf("%w: the host describes its disks as %q", nixstore.ErrProtocol, words)
	}
	return diskReport{
		store:   parseDisk(words),
		state:   parseDisk(words[diskWords:]),
		minFree: slices.Contains(words, "min-free"),
	}, nil
}

// checkDisk refuses a copy that cannot fit. It only warns where the host may make room by itself.
func (p *push) checkDisk(ctx context.Context, missing []nixstore.Info) error {
	// Every path takes at least an inode, a block, and a row in Nix's database.
	const bytesPerPath = 8 << 10
	paths, store := int64(len(missing)), p.control.facts.disk
	p.disk = diskCheck{need: nixstore.Size(missing) + paths*bytesPerPath, free: store.freeBytes}

	tooSmall := &DiskError{Folder: p.Root + storeFolder, Need: p.disk.need, Free: p.disk.free}
	if !store.lacksBytes(p.disk.need) {
		// min-free looks at bytes only, so it is no help here.
		if store.lacksInodes(paths) {
			tooSmall.Inodes = true
			return tooSmall
		}
		return nil
	}
	// A store under Root is new, so it holds no garbage.
	if p.Root != "" || p.disk.need > store.totalBytes {
		return tooSmall
	}
	report, err := p.inspectDisks(ctx)
	if err != nil || !report.minFree {
		return tooSmall
	}
	warning := fmt.Sprintf("%v; the copy goes ahead, since min-free has Nix collect garbage there", tooSmall)
	p.warnings = append(p.warnings, warning)
	p.progress.announce("%s", warning)
	return nil
}

// explainFullDisk returns a *DiskError if a full disk is behind a failure of Nix on the host, and otherwise the
// failure. Nix has the same words for bytes and inodes, and its database may say no more than "disk I/O error".
func (p *push) explainFullDisk(ctx context.Context, failed *HostError) error {
	// Nix deletes its locks as it fails, so a disk that ran out may show a little free again.
	const fewInodes, fewBytes = 16, 256 << 10

	full := &DiskError{Folder: p.Root + storeFolder, Need: p.disk.need, Free: p.disk.free, Filled: p.prepared}
	// Without a report no disk is known to be full, and what Nix said decides.
	report, _ := p.inspectDisks(ctx)
	if !p.prepared {
		full.Need, full.Free = nixstore.Size(p.local.wanted), report.store.freeBytes
	}
	switch {
	case report.store.lacksInodes(fewInodes):
		full.Inodes = true
	case report.store.lacksBytes(fewBytes):
	case report.state.lacksInodes(fewInodes):
		full.Folder = p.Root + stateFolder
		full.Inodes = true
	case report.state.lacksBytes(fewBytes):
		full.Folder = p.Root + stateFolder
	case !failed.saysNoSpace():
		return failed
	}
	return full
}
