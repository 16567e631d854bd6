package cloud_test

import (
	"testing"

	"github.com/cloudless/terraform-provider-cloudless/provider/internal/tftest"
)

func TestMain(m *testing.M) { tftest.Main(m) }
