package api

import (
	"errors"
	"fmt"
	"net/http"
)

// Code names a kind of failure. Codes are stable; messages are not.
type Code string

// The codes of a Problem.
const (
	CodeInvalidRequest      Code = "invalid_request"
	CodeUnauthorized        Code = "unauthorized"
	CodeForbidden           Code = "forbidden"
	CodeNotFound            Code = "not_found"
	CodeMethodNotAllowed    Code = "method_not_allowed"
	CodeTooLarge            Code = "too_large"
	CodeIdempotencyConflict Code = "idempotency_conflict"
	CodeSandboxNotFound     Code = "sandbox_not_found"
	CodeSandboxNotRunning   Code = "sandbox_not_running"
	CodeSandboxPaused       Code = "sandbox_paused"
	CodeOvertaken           Code = "overtaken"
	CodeSnapshotNotFound    Code = "snapshot_not_found"
	CodeSnapshotUnusable    Code = "snapshot_unusable"
	CodeSnapshotExists      Code = "snapshot_exists"
	CodeSandboxSuspended    Code = "sandbox_suspended"
	CodeSandboxParked       Code = "sandbox_parked"
	CodeVolumeNotFound      Code = "volume_not_found"
	CodeVolumeExists        Code = "volume_exists"
	CodeVolumeInUse         Code = "volume_in_use"
	CodeVolumeUnusable      Code = "volume_unusable"
	CodeStorageUnavailable  Code = "storage_unavailable"
	CodeTemplateNotFound    Code = "template_not_found"
	CodePoolNotFound        Code = "pool_not_found"
	CodePoolInvalid         Code = "pool_invalid"
	CodeNoCapacity          Code = "no_capacity"
	CodeDiskFull            Code = "disk_full"
	CodeStartFailed         Code = "start_failed"
	CodeStaleGeneration     Code = "stale_generation"
	CodeCommandNotFound     Code = "command_not_found"
	CodeExecutableNotFound  Code = "executable_not_found"
	CodeCwdNotFound         Code = "cwd_not_found"
	CodeUserNotFound        Code = "user_not_found"
	CodeCommandStartFailed  Code = "command_start_failed"
	CodeTooManyCommands     Code = "too_many_commands"
	CodeStdinClosed         Code = "stdin_closed"
	CodeStdinFull           Code = "stdin_full"
	CodeFileNotFound        Code = "file_not_found"
	CodeFileExists          Code = "file_exists"
	CodeFileChanged         Code = "file_changed"
	CodeWrongFileType       Code = "wrong_file_type"
	CodeDirectoryNotEmpty   Code = "directory_not_empty"
	CodeFileRefused         Code = "file_refused"
	CodeNoSpace             Code = "no_space"
	CodeTooManyTransfers    Code = "too_many_transfers"
	CodeRangeNotSatisfiable Code = "range_not_satisfiable"
	CodeCredentialNotFound  Code = "credential_not_found"
	CodeSecretNotFound      Code = "secret_not_found"
	CodeSecretExists        Code = "secret_exists"
	CodeQuotaExceeded       Code = "quota_exceeded"
	CodeRateLimited         Code = "rate_limited"
	CodeKeyNotFound         Code = "key_not_found"
	CodeProjectNotFound     Code = "project_not_found"
	CodeProjectExists       Code = "project_exists"
	CodePortNotFound        Code = "port_not_found"
	CodePortClosed          Code = "port_closed"
	CodeBuildNotFound       Code = "build_not_found"
	CodeBuildFailed         Code = "build_failed"
	CodeTemplateBuilding    Code = "template_building"
	CodeTemplateInUse       Code = "template_in_use"
	CodeContextNotFound     Code = "context_not_found"
	CodeImageUnavailable    Code = "image_unavailable"
	CodeRegistryUnreachable Code = "registry_unreachable"
	CodeGuestFault          Code = "guest_fault"
	CodeUnavailable         Code = "unavailable"
	CodeInternal            Code = "internal"

	CodeOrganisationNotFound Code = "organisation_not_found"
	CodeOrganisationExists   Code = "organisation_exists"
	CodeNotEmpty             Code = "not_empty"
)

var codes = map[Code]struct {
	status    int
	retryable bool
}{
	CodeInvalidRequest:      {http.StatusBadRequest, false},
	CodeUnauthorized:        {http.StatusUnauthorized, false},
	CodeForbidden:           {http.StatusForbidden, false},
	CodeNotFound:            {http.StatusNotFound, false},
	CodeMethodNotAllowed:    {http.StatusMethodNotAllowed, false},
	CodeTooLarge:            {http.StatusRequestEntityTooLarge, false},
	CodeIdempotencyConflict: {http.StatusConflict, false},
	CodeSandboxNotFound:     {http.StatusNotFound, false},
	CodeSandboxNotRunning:   {http.StatusConflict, false},
	CodeSandboxPaused:       {http.StatusConflict, false},
	CodeOvertaken:           {http.StatusConflict, false},
	CodeSnapshotNotFound:    {http.StatusNotFound, false},
	CodeSnapshotUnusable:    {http.StatusConflict, false},
	CodeSnapshotExists:      {http.StatusConflict, false},
	CodeSandboxSuspended:    {http.StatusConflict, false},
	CodeSandboxParked:       {http.StatusServiceUnavailable, true},
	CodeVolumeNotFound:      {http.StatusNotFound, false},
	CodeVolumeExists:        {http.StatusConflict, false},
	CodeVolumeInUse:         {http.StatusConflict, false},
	CodeVolumeUnusable:      {http.StatusConflict, false},
	CodeStorageUnavailable:  {http.StatusServiceUnavailable, true},
	CodeTemplateNotFound:    {http.StatusNotFound, false},
	CodePoolNotFound:        {http.StatusNotFound, false},
	CodePoolInvalid:         {http.StatusConflict, false},
	CodeNoCapacity:          {http.StatusServiceUnavailable, true},
	CodeDiskFull:            {http.StatusInsufficientStorage, true},
	CodeStartFailed:         {http.StatusServiceUnavailable, true},
	CodeStaleGeneration:     {http.StatusConflict, false},
	CodeCommandNotFound:     {http.StatusNotFound, false},
	CodeExecutableNotFound:  {http.StatusUnprocessableEntity, false},
	CodeCwdNotFound:         {http.StatusUnprocessableEntity, false},
	CodeUserNotFound:        {http.StatusUnprocessableEntity, false},
	CodeCommandStartFailed:  {http.StatusUnprocessableEntity, false},
	CodeTooManyCommands:     {http.StatusTooManyRequests, true},
	CodeStdinClosed:         {http.StatusConflict, false},
	CodeStdinFull:           {http.StatusTooManyRequests, true},
	CodeFileNotFound:        {http.StatusNotFound, false},
	CodeFileExists:          {http.StatusConflict, false},
	CodeFileChanged:         {http.StatusConflict, true},
	CodeWrongFileType:       {http.StatusConflict, false},
	CodeDirectoryNotEmpty:   {http.StatusConflict, false},
	CodeFileRefused:         {http.StatusUnprocessableEntity, false},
	CodeNoSpace:             {http.StatusInsufficientStorage, false},
	CodeTooManyTransfers:    {http.StatusTooManyRequests, true},
	CodeRangeNotSatisfiable: {http.StatusRequestedRangeNotSatisfiable, false},
	CodeCredentialNotFound:  {http.StatusNotFound, false},
	CodeSecretNotFound:      {http.StatusNotFound, false},
	CodeSecretExists:        {http.StatusConflict, false},
	CodeQuotaExceeded:       {http.StatusTooManyRequests, false},
	CodeRateLimited:         {http.StatusTooManyRequests, true},
	CodeKeyNotFound:         {http.StatusNotFound, false},
	CodeProjectNotFound:     {http.StatusNotFound, false},
	CodeProjectExists:       {http.StatusConflict, false},
	CodePortNotFound:        {http.StatusNotFound, false},
	CodePortClosed:          {http.StatusBadGateway, true},
	CodeBuildNotFound:       {http.StatusNotFound, false},
	CodeBuildFailed:         {http.StatusUnprocessableEntity, false},
	CodeTemplateBuilding:    {http.StatusServiceUnavailable, true},
	CodeTemplateInUse:       {http.StatusConflict, false},
	CodeContextNotFound:     {http.StatusNotFound, false},
	CodeImageUnavailable:    {http.StatusUnprocessableEntity, false},
	CodeRegistryUnreachable: {http.StatusServiceUnavailable, true},
	CodeGuestFault:          {http.StatusBadGateway, false},
	CodeUnavailable:         {http.StatusServiceUnavailable, true},
	CodeInternal:            {http.StatusInternalServerError, false},

	CodeOrganisationNotFound: {http.StatusNotFound, false},
	CodeOrganisationExists:   {http.StatusConflict, false},
	CodeNotEmpty:             {http.StatusConflict, false},
}

// Known reports whether this version of Yurt defines the code.
func (c Code) Known() bool {
	_, ok := codes[c]
	return ok
}

// Problem is an RFC 9457 problem document, and the error that the client returns.
type Problem struct {
	Title     string `json:"title" doc:"The HTTP status as text."`
	Status    int    `json:"status"`
	Detail    string `json:"detail" doc:"The cause, and the fix where there is one."`
	Code      Code   `json:"code" doc:"A stable name for the kind of failure."`
	Retryable bool   `json:"retryable" doc:"Whether the same request may succeed later."`
	RequestID string `json:"request_id,omitempty"`
}

// Problemf makes a Problem with the status that belongs to code.
func Problemf(code Code, format string, args ...any) *Problem {
	if !code.Known() {
		code = CodeInternal
	}
	kind := codes[code]
	return &Problem{
		Title:     http.StatusText(kind.status),
		Status:    kind.status,
		Detail:    fmt.Sprintf(format, args...),
		Code:      code,
		Retryable: kind.retryable,
	}
}

func (p *Problem) Error() string { return p.Detail }

// CodeOf returns the code of the Problem in err, or "" if there is none.
func CodeOf(err error) Code {
	if problem, ok := errors.AsType[*Problem](err); ok {
		return problem.Code
	}
	return ""
}
