# An ordinary job, in a microVM of its own and without the control plane.
job "hello" {
  type = "batch"

  group "hello" {
    task "hello" {
      driver = "yurt"

      config {
        command = "python3"
        args    = ["-c", "import platform; print('hello from', platform.release())"]
      }

      resources {
        memory = 320
      }
    }
  }
}
