#!/bin/sh
terraform import cloudless_vm_public_ip_attachment.web 0b6f6c1e-5d0a-4c58-9a4e-3f1d2c7b8a90:7c2e9d44-1b3f-4e6a-8c05-6a9b0d1e2f34
