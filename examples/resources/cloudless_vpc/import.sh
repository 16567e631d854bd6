#!/bin/sh
terraform import cloudless_vpc.main 0b6f6c1e-5d0a-4c58-9a4e-3f1d2c7b8a90
