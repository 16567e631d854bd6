package install

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy"
)

// volatileFolders are in memory on a running system. A secret that is meant for one must not reach the disk.
var volatileFolders = []string{"/run/", "/var/run/", "/dev/"}

// CheckDiskSecretPath refuses what cannot be the path of a file in the installer's memory.
func CheckDiskSecretPath(name string) error {
	if strings.HasPrefix(name+"/", newRoot+"/") {
		return errors.New("the new disk is mounted at " + newRoot + ", and a disk secret stays in memory: " +
			"choose a path such as /tmp/disk.key, or use secrets for a file on the disk")
	}
	return deploy.CheckPath(name)
}

// secrets are the files of a request, by where they go.
type secrets struct {
	// onDisk are placed under newRoot, and inMemory in the installer itself.
	onDisk, inMemory []deploy.File
	// hostKeys are the public halves of the SSH host keys among onDisk.
	hostKeys []string
	// all are blanked in the host's output.
	all []deploy.File
}

func prepareSecrets(request Request) (secrets, error) {
	s := secrets{inMemory: request.DiskSecrets, all: slices.Concat(request.Secrets, request.DiskSecrets)}
	for _, file := range request.Secrets {
		inFolder := func(folder string) bool { return strings.HasPrefix(file.Path, folder) }
		if slices.ContainsFunc(volatileFolders, inFolder) {
			continue
		}
		if deploy.IsHostKey(file.Path) {
			if err := s.addPublicHostKey(file); err != nil {
				return secrets{}, &PayloadError{"secrets", err}
			}
		}
		s.onDisk = append(s.onDisk, file)
	}
	return s, nil
}

// addPublicHostKey adds the file without which the stock image's public key would lie beside the new private one.
func (s *secrets) addPublicHostKey(private deploy.File) error {
	public, err := deploy.PublicHostKey(private)
	if err != nil {
		return err
	}
	file := deploy.File{Path: private.Path + ".pub", Owner: "root", Group: "root", Mode: 0o644}
	file.Content, err = deploy.NewContent([]byte(public + "\n"))
	s.hostKeys = append(s.hostKeys, public)
	s.onDisk = append(s.onDisk, file)
	return err
}

// owners returns the path, owner and group of each file on the disk that is not root's.
func (s secrets) owners() []string {
	var words []string
	for _, file := range s.onDisk {
		if file.Owner != "root" || file.Group != "root" {
			words = append(words, file.Path, file.Owner, file.Group)
		}
	}
	return words
}

// place streams files to the installer, below root.
func (h *host) place(ctx context.Context, root string, files []deploy.File) error {
	for _, file := range files {
		content, err := file.Content.Open()
		if err == nil {
			mode := strconv.FormatUint(uint64(file.Mode), 8)
			_, err = h.run(ctx, script("place-file.sh"), content, root+file.Path, mode)
			content.Close()
		}
		if err != nil {
			return fmt.Errorf("placing %s: %w", file.Path, err)
		}
	}
	return nil
}
