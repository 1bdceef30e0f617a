package e2e_test

import (
	"context"
	"testing"

	"github.com/yurt-sandbox/yurt/api"
	. "github.com/yurt-sandbox/yurt/internal/testenv"
	"github.com/yurt-sandbox/yurt/interpreter"
)

func TestCodeInterpreter(t *testing.T) {
	t.Cleanup(func() {
		Check(t, up("--code-interpreter=false"))
		for _, pool := range Must(client.Pools(context.Background()))(t) {
			Equal(t, "whether "+pool.Name+" is the interpreter's pool", pool.Name == interpreter.Template, false)
		}
	})
	Check(t, up("--code-interpreter"))
	pool := awaitPool(t, interpreter.Template, func(pool api.Pool) bool { return pool.Warm == 1 || pool.Problem != "" })
	Equal(t, "the pool's problem", pool.Problem, "")

	t.Run("python", func(t *testing.T) {
		t.Parallel()
		pytest(t, newestPython, nil, "test_interpreter.py")
	})
	t.Run("js", func(t *testing.T) {
		t.Parallel()
		nodeTest(t, nil, "interpreter.test.mjs")
	})
	t.Run("cold starts and faults", func(t *testing.T) {
		SoakOnly(t)
		t.Parallel()
		t.Cleanup(func() { deleteBuilt(t, "analyst", "") })
		buildWithCLI(t, "analyst", folderOf(t, map[string]string{"Dockerfile": "FROM yurt/" + interpreter.Template + "\nENV TEAM=data\nUSER user\n"}))
		pytest(t, newestPython, nil, "test_interpreter_faults.py")
	})
}
