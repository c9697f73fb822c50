//! Raw HSA and aqlprofile bindings, loaded at run time.
