// Command nomad-driver-yurt is the Nomad task driver that runs tasks in microVMs.
package main

import "github.com/yurt-sandbox/yurt/driver"

func main() { driver.Serve() }
