package progress

import (
	"os"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
)

func TestOnlyAnInheritedDescriptorIsClaimed(t *testing.T) {
	own, err := os.Open(os.DevNull)
	testenv.Must(t, err)
	defer own.Close()
	for _, setting := range []string{"", "stderr", "1", "-4", "999999", strconv.Itoa(int(own.Fd()))} {
		t.Setenv(descriptorVariable, setting)
		if claimDescriptor() != nil {
			t.Errorf("%q was claimed", setting)
		}
	}

	// Like an inherited descriptor, a duplicate is not closed on exec.
	inherited, err := unix.Dup(int(own.Fd()))
	testenv.Must(t, err)
	t.Setenv(descriptorVariable, strconv.Itoa(inherited))
	claimed := claimDescriptor()
	if claimed == nil {
		t.Fatal("an inherited descriptor was not claimed")
	}
	defer claimed.Close()
	flags, err := unix.FcntlInt(claimed.Fd(), unix.F_GETFD, 0)
	testenv.Must(t, err)
	if flags&unix.FD_CLOEXEC == 0 || os.Getenv(descriptorVariable) != "" {
		t.Error("the programs that the provider starts would get the descriptor or its number")
	}
}
