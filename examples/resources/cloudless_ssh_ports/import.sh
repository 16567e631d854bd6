#!/bin/sh
terraform import cloudless_ssh_ports.web 203.0.113.7:22
