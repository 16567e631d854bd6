package modules_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/sandbox"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testenv"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testflake"
	"github.com/cloudless/terraform-provider-cloudless/provider/internal/testutil/testhost"
)

// tierSystems stand in for the example's flake, and take a release of the app.
//
// The balancers run the real HAProxy with the example's configuration. The app answers /ready as the example's nginx
// does. For a second of each activation it fails its requests while it still claims to be ready, so only the hooks
// keep errors from the clients. A release called "bad" goes on like that.
const tierSystems = `
lb = nixosSystem ({ terraform }: {
  files."etc/haproxy.cfg" = import ./haproxy.nix { listen = ''"''${ADDRESS}:8080"''; inherit (terraform) apps; };
  units."haproxy.service".script =
    "ADDRESS=$(cat /sandbox/address) exec haproxy -f /run/current-system/etc/haproxy.cfg";
});
app = nixosSystem ({ terraform }: {
  version = %[1]q;
  onActivate = "touch /run/starting; systemctl restart app; sleep 1; rm /run/starting";
  units."app.service".script = "exec perl /run/current-system/app.pl $(cat /sandbox/address) %[1]s";
  files."app.pl" = ''
    use IO::Socket::INET;
    my ($address, $release) = @ARGV;
    $SIG{PIPE} = "IGNORE";
    my $server = IO::Socket::INET->new(LocalAddr => "$address:8080", Listen => 64, ReuseAddr => 1) or die;
    while (my $client = $server->accept) {
      my $request = do { local $/ = "\r\n\r\n"; <$client> };
      my $status = -e "/run/starting" || $release eq "bad" ? 500 : 200;
      $status = -e "/var/lib/drained" ? 503 : 200 if $request =~ m{^GET /ready};
      print $client "HTTP/1.0 $status Status\r\n\r\n$release";
    }
  '';
});
db = nixosSystem ({ terraform }: { units."postgresql.service".script = "exec sleep 1000"; });`

const tierImages = `
module "lb" { image_url = "https://example.org/nixos.qcow2" }
module "app" { image_url = "https://example.org/nixos.qcow2" }
module "db" { image_url = "https://example.org/nixos.qcow2" }
`

// get returns the page behind a balancer, or what went wrong.
func get(address string) string {
	client := http.Client{Timeout: 30 * time.Second}
	reply, err := client.Get("http://" + address + ":8080/")
	if err != nil {
		return err.Error()
	}
	defer reply.Body.Close()
	page, err := io.ReadAll(reply.Body)
	if err != nil || reply.StatusCode != http.StatusOK {
		return fmt.Sprintf("%s (%v)", reply.Status, err)
	}
	return string(page)
}

// answersDuring counts what a client of the balancers gets while change runs.
func answersDuring(balancers []string, change func()) map[string]int {
	answers := map[string]int{}
	done := make(chan struct{})
	var client sync.WaitGroup
	client.Go(func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(50 * time.Millisecond):
				for _, address := range balancers {
					answers[get(address)]++
				}
			}
		}
	})
	defer client.Wait()
	defer close(done)
	change()
	return answers
}

func TestTiersExample(t *testing.T) {
	p, cloud := example(t, "tiers")
	configuration, err := os.ReadFile(filepath.Join(p.Dir, "main.tf"))
	testenv.Must(t, err)
	if lines := strings.Count(string(configuration), "\n"); lines > 90 {
		t.Errorf("the example has %d lines of HCL, and is meant to show that 90 are enough", lines)
	}
	testenv.Tool(t, "haproxy")
	testenv.Tool(t, "perl")
	systems := func(release string) string { return fmt.Sprintf(tierSystems, release) }
	p.Write("override.tf", tierImages)
	p.flake(systems("1"))
	p.Run("init")
	p.apply()

	var balancers []string
	addresses := testenv.Output(t, p.Command("output", "-json", "addresses"))
	if err := json.Unmarshal([]byte(addresses), &balancers); err != nil || len(balancers) != 2 {
		t.Fatalf("the addresses are %s (%v)", addresses, err)
	}
	for _, address := range balancers {
		testhost.Eventually(t, "the balancer serves", func() bool { return get(address) == "1" })
	}
	appsThatRan := func(release string) (count int) {
		for _, name := range []string{"app-a", "app-b", "app-c"} {
			disk := cloud.Guests.Disk(cloud.Find(sandbox.KindVM, name).ID)
			switches, err := os.ReadFile(filepath.Join(disk, "root", "var", "log", "switch.log"))
			testenv.Must(t, err)
			if strings.Contains(string(switches), "-nixos-system-stand-in-"+release+"\n") {
				count++
			}
		}
		return count
	}

	testflake.Write(t, p.Dir, systems("2"))
	answers := answersDuring(balancers, func() { p.apply() })
	if len(answers) != 2 || answers["1"] == 0 || answers["2"] == 0 || appsThatRan("2") != 3 {
		t.Errorf("a good release reached %d hosts, and the client got %v", appsThatRan("2"), answers)
	}

	testflake.Write(t, p.Dir, systems("bad"))
	answers = answersDuring(balancers, func() {
		expectText(t, p.Fail("apply", "-auto-approve"), "Health check failed", "Rollout stopped")
	})
	if len(answers) != 1 || answers["2"] == 0 || appsThatRan("bad") != 1 {
		t.Errorf("a bad release reached %d hosts, and the client got %v", appsThatRan("bad"), answers)
	}

	testflake.Write(t, p.Dir, systems("2"))
	expectText(t, p.Fail("destroy", "-auto-approve"), "The disk db-pg is protected")
	p.Write("disk_override.tf", `module "db" { data_disks = { pg = { size_gb = 50, format = "ext4" } } }`)
	p.apply()
	p.expectEmptyPlan()
	p.Run("destroy", "-auto-approve")
	expectNothingBilled(t, cloud)
}
