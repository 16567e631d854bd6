package acctest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/fluence"
)

// A Leftover is an object that a test made and did not remove.
type Leftover struct {
	Noun string
	fluence.Object

	remove func(ctx context.Context, id string) error
}

func (l Leftover) String() string { return fmt.Sprintf("%s %s (%s)", l.Noun, l.Name, l.ID) }

// Connect returns a client of the account that FLUENCE_API_KEY and FLUENCE_ENDPOINT name.
func Connect() (*fluence.Client, error) {
	return fluence.New(fluence.Config{
		APIKey: os.Getenv("FLUENCE_API_KEY"), Endpoint: os.Getenv("FLUENCE_ENDPOINT"),
		UserAgent: "cloudless-acceptance-tests",
	})
}

// leftovers finds what has the prefix or one of the IDs, in stages that can be deleted one after the other.
// The boot disk and the address of such a VM count too, since Fluence may have chosen their names.
func leftovers(ctx context.Context, c *fluence.Client, prefix string, ids []string) ([][]Leftover, error) {
	vms, err := c.VMs(ctx)
	if err != nil {
		return nil, err
	}
	disks, disksErr := c.Storages(ctx)
	addresses, addressesErr := c.PublicIPs(ctx)
	groups, groupsErr := c.SecurityGroups(ctx)
	subnets, subnetsErr := c.Subnets(ctx)
	vpcs, vpcsErr := c.VPCs(ctx)
	keys, keysErr := c.SSHKeys(ctx)
	if err := errors.Join(disksErr, addressesErr, groupsErr, subnetsErr, vpcsErr, keysErr); err != nil {
		return nil, err
	}

	ids = slices.Clone(ids)
	stages := make([][]Leftover, 3)
	claim := func(stage int, noun string, o fluence.Object, remove func(context.Context, string) error) bool {
		ours := (strings.HasPrefix(o.Name, prefix) || fluence.HasID(ids, o.ID)) && !o.Status.Ending()
		if ours {
			stages[stage] = append(stages[stage], Leftover{noun, o, remove})
		}
		return ours
	}
	deleteVM := func(ctx context.Context, id string) error { return c.DeleteVM(ctx, id, fluence.Resources{}) }
	for _, vm := range vms {
		if claim(0, "VM", vm.Object, deleteVM) {
			ids = append(ids, vm.ID, vm.BootDiskID)
		}
	}
	for _, disk := range disks {
		claim(1, "disk", disk.Object, c.DeleteStorage)
	}
	for _, address := range addresses {
		if address.VMID != "" && fluence.HasID(ids, address.VMID) {
			ids = append(ids, address.ID)
		}
		claim(1, "public IP", address.Object, c.DeletePublicIP)
	}
	for _, group := range groups {
		claim(1, "security group", group.Object, c.DeleteSecurityGroup)
	}
	for _, subnet := range subnets {
		claim(1, "subnet", subnet.Object, c.DeleteSubnet)
	}
	for _, key := range keys {
		claim(1, "SSH key", key.Object, c.DeleteSSHKey)
	}
	for _, vpc := range vpcs {
		claim(2, "VPC", vpc.Object, c.DeleteVPC)
	}
	return stages, nil
}

// Sweep deletes what the tests have left under a prefix, which must itself start with Prefix.
// One failure does not spare the rest.
func Sweep(ctx context.Context, c *fluence.Client, prefix string) (deleted []Leftover, err error) {
	if !strings.HasPrefix(prefix, Prefix) {
		return nil, fmt.Errorf("only names that start with %q are swept, not %q", Prefix, prefix)
	}
	stages, err := leftovers(ctx, c, prefix, nil)
	for _, stage := range stages {
		errs := make([]error, len(stage))
		var all sync.WaitGroup
		for i, left := range stage {
			all.Go(func() { errs[i] = left.remove(ctx, left.ID) })
		}
		all.Wait()
		for i, left := range stage {
			if errs[i] == nil {
				deleted = append(deleted, left)
			} else {
				err = errors.Join(err, fmt.Errorf("deleting %s: %w", left, errs[i]))
			}
		}
	}
	return deleted, err
}
