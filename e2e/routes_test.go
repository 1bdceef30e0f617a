package e2e_test

import "github.com/yurt-sandbox/yurt/api"

// guard says who may call a route, and how to make a call that would work.
type guard struct {
	// role is the lowest that may.
	role api.Role
	// token is set if a sandbox's token may too.
	token bool
	// Like the path, these can hold the victim's parameters, such as {id}.
	query, body string
	// path, if set, is called instead, since the route's parameter names something of the caller's own.
	path string
}

// guards must have every route of the OpenAPI document, and no other.
var guards = map[string]guard{
	"POST /sandboxes":            {role: api.RoleMember, body: `{"template": "{snapshot}"}`},
	"GET /sandboxes":             {role: api.RoleViewer},
	"DELETE /sandboxes":          {role: api.RoleMember, query: "user_id=victim"},
	"GET /sandboxes/{id}":        {role: api.RoleViewer, token: true},
	"PATCH /sandboxes/{id}":      {role: api.RoleMember, body: `{"ttl_seconds": 1}`},
	"DELETE /sandboxes/{id}":     {role: api.RoleMember},
	"GET /sandboxes/{id}/events": {role: api.RoleViewer, token: true},
	"GET /hosts":                 {role: api.RoleOperator},
	"GET /events":                {role: api.RoleViewer},
	"GET /pools/{pool}/stats":    {role: api.RoleViewer, path: "/pools/base/stats"},
	"GET /pools":                 {role: api.RoleViewer},

	"POST /sandboxes/{id}/pause":    {role: api.RoleMember},
	"POST /sandboxes/{id}/suspend":  {role: api.RoleMember},
	"POST /sandboxes/{id}/wake":     {role: api.RoleMember},
	"POST /sandboxes/{id}/reboot":   {role: api.RoleMember},
	"POST /sandboxes/{id}/rollback": {role: api.RoleMember, body: `{"snapshot": "victim"}`},
	"POST /sandboxes/{id}/fork":     {role: api.RoleMember},

	"POST /sandboxes/{id}/snapshots": {role: api.RoleMember},
	"GET /sandboxes/{id}/snapshots":  {role: api.RoleViewer},
	"GET /snapshots":                 {role: api.RoleViewer},
	"GET /snapshots/{snapshot}":      {role: api.RoleViewer},
	"DELETE /snapshots/{snapshot}":   {role: api.RoleMember},

	"POST /volumes":            {role: api.RoleMember, body: `{"name": "own", "size_mb": 16}`},
	"GET /volumes":             {role: api.RoleViewer},
	"GET /volumes/{volume}":    {role: api.RoleViewer},
	"DELETE /volumes/{volume}": {role: api.RoleMember},

	"POST /sandboxes/{id}/commands":              {role: api.RoleMember, token: true, body: `{"cmd": ": >/intruder"}`},
	"GET /sandboxes/{id}/commands":               {role: api.RoleMember, token: true},
	"GET /sandboxes/{id}/commands/{cid}":         {role: api.RoleMember, token: true},
	"DELETE /sandboxes/{id}/commands/{cid}":      {role: api.RoleMember, token: true},
	"GET /sandboxes/{id}/commands/{cid}/events":  {role: api.RoleMember, token: true},
	"POST /sandboxes/{id}/commands/{cid}/stdin":  {role: api.RoleMember, token: true},
	"POST /sandboxes/{id}/commands/{cid}/signal": {role: api.RoleMember, token: true, body: `{"signal": "KILL"}`},
	"POST /sandboxes/{id}/commands/{cid}/resize": {role: api.RoleMember, token: true, body: `{"rows": 1, "columns": 1}`},
	"GET /sandboxes/{id}/commands/{cid}/socket":  {role: api.RoleMember, token: true},

	"GET /sandboxes/{id}/files":        {role: api.RoleMember, token: true, query: "path=/etc/hostname"},
	"PUT /sandboxes/{id}/files":        {role: api.RoleMember, token: true, query: "path=/intruder"},
	"DELETE /sandboxes/{id}/files":     {role: api.RoleMember, token: true, query: "path=/etc/issue"},
	"GET /sandboxes/{id}/files/stat":   {role: api.RoleMember, token: true, query: "path=/root"},
	"GET /sandboxes/{id}/files/list":   {role: api.RoleMember, token: true, query: "path=/root"},
	"GET /sandboxes/{id}/files/watch":  {role: api.RoleMember, token: true, query: "path=/root"},
	"GET /sandboxes/{id}/files/tar":    {role: api.RoleMember, token: true, query: "path=/root"},
	"PUT /sandboxes/{id}/files/tar":    {role: api.RoleMember, token: true, query: "path=/intruder.d"},
	"POST /sandboxes/{id}/files/mkdir": {role: api.RoleMember, token: true, body: `{"path": "/intruder.d"}`},
	"POST /sandboxes/{id}/files/move":  {role: api.RoleMember, token: true, body: `{"path": "/srv", "to": "/intruder.moved"}`},

	"GET /sandboxes/{id}/traffic":                        {role: api.RoleViewer, token: true},
	"GET /sandboxes/{id}/usage":                          {role: api.RoleViewer, token: true},
	"GET /sandboxes/{id}/ports":                          {role: api.RoleViewer, token: true},
	"GET /sandboxes/{id}/ports/{port}":                   {role: api.RoleViewer, token: true},
	"PUT /sandboxes/{id}/ports/{port}":                   {role: api.RoleMember, body: `{"public": true}`},
	"DELETE /sandboxes/{id}/ports/{port}":                {role: api.RoleMember},
	"GET /sandboxes/{id}/ports/{port}/socket":            {role: api.RoleMember, token: true},
	"POST /sandboxes/{id}/ports/{port}/tokens":           {role: api.RoleMember},
	"GET /sandboxes/{id}/ports/{port}/tokens":            {role: api.RoleViewer},
	"DELETE /sandboxes/{id}/ports/{port}/tokens/{token}": {role: api.RoleMember},

	"POST /build-contexts":                    {role: api.RoleMember},
	"DELETE /build-cache":                     {role: api.RoleMember},
	"POST /builds":                            {role: api.RoleMember, body: `{"name": "intruder", "snapshot": "{snapshot}"}`},
	"GET /builds":                             {role: api.RoleViewer},
	"GET /builds/{build}":                     {role: api.RoleViewer},
	"GET /builds/{build}/events":              {role: api.RoleMember},
	"POST /builds/{build}/cancel":             {role: api.RoleMember},
	"DELETE /builds/{build}":                  {role: api.RoleMember},
	"GET /templates":                          {role: api.RoleViewer},
	"GET /templates/{template}":               {role: api.RoleViewer},
	"DELETE /templates/{template}":            {role: api.RoleMember},
	"PUT /templates/{template}/tags/{tag}":    {role: api.RoleMember, body: `{"version": "{build}"}`},
	"DELETE /templates/{template}/tags/{tag}": {role: api.RoleMember},
	"GET /registries":                         {role: api.RoleViewer},
	"PUT /registries/{registry}":              {role: api.RoleMember, path: "/registries/own.test", body: `{"username": "own", "password": "own"}`},
	"DELETE /registries/{registry}":           {role: api.RoleMember},

	"GET /sandboxes/{id}/network":   {role: api.RoleViewer, token: true},
	"PATCH /sandboxes/{id}/network": {role: api.RoleMember, body: `{"allow": ["intruder.test"]}`},
	"PUT /sandboxes/{id}/network":   {role: api.RoleMember, body: `{"allow": ["intruder.test"]}`},
	"GET /ceiling":                  {role: api.RoleViewer, query: "scope=org"},
	"PUT /ceiling":                  {role: api.RoleAdmin, query: "scope=org", body: `{}`},
	"GET /credentials":              {role: api.RoleViewer},
	"GET /credentials/{name}":       {role: api.RoleViewer, query: "sandbox={id}"},
	"PUT /credentials/{name}":       {role: api.RoleMember, query: "sandbox={id}", body: `{"value": "intruder", "bindings": [{"host": "intruder.test"}]}`},
	"DELETE /credentials/{name}":    {role: api.RoleMember, query: "sandbox={id}"},
	"GET /audit":                    {role: api.RoleViewer, query: "organisation={organisation}&project={project}"},

	"POST /sandboxes/{id}/tokens":           {role: api.RoleMember},
	"GET /sandboxes/{id}/tokens":            {role: api.RoleViewer},
	"DELETE /sandboxes/{id}/tokens/{token}": {role: api.RoleMember},

	"GET /whoami":        {role: api.RoleViewer, token: true},
	"POST /keys":         {role: api.RoleAdmin, body: `{"name": "intruder", "organisation": "{organisation}", "project": "{project}"}`},
	"GET /keys":          {role: api.RoleAdmin},
	"GET /keys/{key}":    {role: api.RoleAdmin},
	"DELETE /keys/{key}": {role: api.RoleAdmin},

	"GET /usage":                              {role: api.RoleViewer},
	"GET /usage/history":                      {role: api.RoleViewer, query: "organisation={organisation}&project={project}"},
	"POST /organisations":                     {role: api.RoleOperator, body: `{"name": "intruder"}`},
	"GET /organisations":                      {role: api.RoleViewer},
	"GET /organisations/{organisation}":       {role: api.RoleViewer},
	"PUT /organisations/{organisation}/quota": {role: api.RoleOperator, body: `{"sandboxes": 0}`},
	"DELETE /organisations/{organisation}":    {role: api.RoleOperator},

	"POST /organisations/{organisation}/projects":                {role: api.RoleAdmin, body: `{"name": "intruder"}`},
	"GET /organisations/{organisation}/projects":                 {role: api.RoleViewer},
	"GET /organisations/{organisation}/projects/{project}":       {role: api.RoleViewer},
	"PUT /organisations/{organisation}/projects/{project}/quota": {role: api.RoleAdmin, body: `{"sandboxes": 0}`},
	"DELETE /organisations/{organisation}/projects/{project}":    {role: api.RoleAdmin},
}
