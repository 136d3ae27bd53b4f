use std::fmt;

/// A parameter's name, such as `kernel.inner.lengthscale`. It lives on the visitor's stack and
/// costs nothing until it is printed.
#[derive(Clone, Copy, Debug)]
pub struct Path<'a>(Option<(&'a Path<'a>, Segment)>);

#[derive(Clone, Copy, Debug)]
enum Segment {
    Field(&'static str),
    Item(usize),
}

impl Path<'_> {
    /// The empty name.
    pub const ROOT: Path<'static> = Path(None);

    /// This name followed by a field's.
    #[inline]
    pub fn field(&self, name: &'static str) -> Path<'_> {
        Path(Some((self, Segment::Field(name))))
    }

    /// This name followed by a position in a list.
    #[inline]
    pub fn item(&self, index: usize) -> Path<'_> {
        Path(Some((self, Segment::Item(index))))
    }

    /// The last part of the name, unless that is a position.
    #[inline]
    pub fn last_field(&self) -> Option<&'static str> {
        match self.0 {
            Some((_, Segment::Field(name))) => Some(name),
            _ => None,
        }
    }

    /// The name of one entry of the parameter here.
    pub fn entry(&self, index: usize, is_vector: bool) -> String {
        if is_vector { format!("{self}[{index}]") } else { self.to_string() }
    }
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((parent, segment)) = self.0 else { return Ok(()) };
        if parent.0.is_some() {
            write!(f, "{parent}.")?;
        }
        match segment {
            Segment::Field(name) => f.write_str(name),
            Segment::Item(index) => write!(f, "{index}"),
        }
    }
}
