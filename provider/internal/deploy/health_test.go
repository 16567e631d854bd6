package deploy

import "time"

var failingCheck = HealthCheck{Command: "echo unwell; false", Timeout: time.Second}
