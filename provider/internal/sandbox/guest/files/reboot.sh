#!/bin/sh
# Ends the guest's first process. The sandbox then boots the guest again.
kill -TERM 1
