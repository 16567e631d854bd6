package deploy

import (
	"cmp"
	"context"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/deploy/hostjob"
)

// obstacles words why a trial boot is impossible, each as the end of a sentence.
var obstacles = map[hostjob.Obstacle]string{
	hostjob.ObstacleOtherLoader:   "the boot loader is neither GRUB nor systemd-boot",
	hostjob.ObstacleLoaderChanges: "the boot loader changes",
	hostjob.ObstacleNoFallback:    "the host has no other generation to return to",
	hostjob.ObstacleGrubMenu: "/boot/grub/grub.cfg is missing, cannot boot an entry once, has a password, " +
		`or comes from boot.loader.grub.default = "saved"`,
	hostjob.ObstacleGrubCannotWrite: "GRUB cannot write to /boot/grub, which takes ext4, XFS or FAT " +
		"without LVM, RAID or encryption",
	hostjob.ObstacleNoEFIVariables: "systemd-boot did not start the host, or EFI variables cannot be written",
	hostjob.ObstacleOldSystemd:     "the system has no systemd of version 256 or later",
	hostjob.ObstacleLongParameters: "the system's kernel parameters leave no room for those of the trial",
}

// obstacleIn words the obstacle that a status reports, or gives "" if there is none.
func obstacleIn(status *Status) string {
	return cmp.Or(obstacles[status.Obstacle], string(status.Obstacle))
}

// TrialBootObstacle asks the host why it could not boot the request's system on trial. The answer ends a sentence
// after "because", and is empty if it could. It changes nothing.
func (h *Host) TrialBootObstacle(ctx context.Context, request Request) (string, error) {
	query := Query{System: request.System, Specialisation: request.Specialisation, TrialBoot: true}
	status, err := hostjob.Inspect(ctx, h.conn, query)
	if err != nil {
		return "", err
	}
	return obstacleIn(status), nil
}
