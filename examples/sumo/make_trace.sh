#!/bin/sh
# Makes crossing.fcd.xml.gz again with SUMO: a minute of arrivals at one crossing.
set -eu
cd "$(dirname "$0")"
trap 'rm -f crossing.net.xml' EXIT
netgenerate --grid --grid.number 1 --grid.attach-length 300 --default.speed 11.11 \
    --xml-validation never --output-file crossing.net.xml
sumo --net-file crossing.net.xml --route-files traffic.rou.xml --xml-validation never --no-step-log \
    --fcd-output crossing.fcd.xml.gz --fcd-output.attributes x,y,speed
