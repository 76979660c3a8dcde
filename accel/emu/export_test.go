package emu

// OpenDriver lets a test allocate as another library would, without the engine's knowledge.
var OpenDriver = open
