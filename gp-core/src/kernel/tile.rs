use std::ops::Range;

/// Which pairs of points a [`Tile`] covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    /// The first point of side `a`.
    pub first_row: usize,
    /// The number of points of side `a`.
    pub rows: usize,
    /// The first point of side `b`.
    pub first_column: usize,
    /// The number of points of side `b`; 1 on a diagonal.
    pub columns: usize,
    /// Whether the tile pairs each of its rows with itself, and with nothing else.
    pub diagonal: bool,
}

/// A block of covariances between two prepared sets of points, stored by columns: the pair of
/// point `i` of `a` and point `j` of `b` is at `(j - first_column) * rows + (i - first_row)`.
///
/// A diagonal tile is the single column of variances `k(xᵢ, xᵢ)`; its sides are the same set.
#[derive(Debug)]
pub struct Tile<'a, P> {
    /// The points along the rows, over which loops are vectorised.
    pub a: &'a P,
    /// The points along the columns, by which input gradients are taken.
    pub b: &'a P,
    /// The pairs covered.
    pub span: Span,
}

impl<P> Clone for Tile<'_, P> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<P> Copy for Tile<'_, P> {}

#[allow(clippy::len_without_is_empty, reason = "a tile is never empty")]
impl<'a, P> Tile<'a, P> {
    /// All pairs of these `rows` of `a` and `columns` of `b`; neither range may be empty.
    #[inline]
    pub fn grid(a: &'a P, rows: Range<usize>, b: &'a P, columns: Range<usize>) -> Self {
        let (first_row, first_column) = (rows.start, columns.start);
        let (rows, columns) = (rows.len(), columns.len());
        Self { a, b, span: Span { first_row, rows, first_column, columns, diagonal: false } }
    }

    /// Each of these `rows` with itself.
    #[inline]
    pub fn diagonal(points: &'a P, rows: Range<usize>) -> Self {
        let tile = Self::grid(points, rows.clone(), points, rows.start..rows.start + 1);
        Self { span: Span { diagonal: true, ..tile.span }, ..tile }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.span.rows * self.span.columns
    }

    /// The indices of the points of `a`.
    #[inline]
    pub fn rows(&self) -> Range<usize> {
        self.span.first_row..self.span.first_row + self.span.rows
    }

    /// The indices of the points of `b`, unless the tile is diagonal.
    #[inline]
    pub fn columns(&self) -> Range<usize> {
        self.span.first_column..self.span.first_column + self.span.columns
    }

    /// The same pairs, in a part of the prepared points.
    #[inline]
    pub fn map<Q>(self, part: impl Fn(&'a P) -> &'a Q) -> Tile<'a, Q> {
        Tile { a: part(self.a), b: part(self.b), span: self.span }
    }
}

/// Where a pullback adds its derivatives. Either kind may be unwanted, and is then ignored.
#[derive(Debug)]
pub struct Gradient<'a> {
    params: Option<&'a mut [f64]>,
    inputs: Option<&'a mut [f64]>,
    width: usize,
    first_point: usize,
    columns: Option<&'a [usize]>,
    param_factor: f64,
    input_factor: f64,
}

impl<'a> Gradient<'a> {
    /// Adds to `params`, in flat order, and to `inputs`, which holds `width` entries for each point.
    #[inline]
    pub fn new(params: Option<&'a mut [f64]>, inputs: Option<&'a mut [f64]>, width: usize) -> Self {
        Self {
            params,
            inputs,
            width,
            first_point: 0,
            columns: None,
            param_factor: 1.0,
            input_factor: 1.0,
        }
    }

    /// Adds to `params` only.
    #[inline]
    pub fn by_params(params: &'a mut [f64]) -> Self {
        Self::new(Some(params), None, 0)
    }

    /// Adds to `inputs` only, which holds `width` entries for each point.
    #[inline]
    pub fn by_inputs(inputs: &'a mut [f64], width: usize) -> Self {
        Self::new(None, Some(inputs), width)
    }

    /// Whether derivatives by the parameters are wanted.
    #[inline]
    pub fn wants_params(&self) -> bool {
        self.params.is_some()
    }

    /// Whether derivatives by the points are wanted.
    #[inline]
    pub fn wants_inputs(&self) -> bool {
        self.inputs.is_some()
    }

    /// Adds to the derivative by entry `index` of the component's own parameters.
    #[inline]
    pub fn add_param(&mut self, index: usize, derivative: f64) {
        if let Some(params) = &mut self.params {
            params[index] += self.param_factor * derivative;
        }
    }

    /// Adds to the derivative by a `column` in view of a `point`, counted in its whole set.
    #[inline]
    pub fn add_input(&mut self, point: usize, column: usize, derivative: f64) {
        if let Some(inputs) = &mut self.inputs {
            let column = self.columns.map_or(column, |columns| columns[column]);
            inputs[(point - self.first_point) * self.width + column] +=
                self.input_factor * derivative;
        }
    }

    /// The gradient of a part whose parameters start at entry `first`.
    #[inline]
    pub fn part(&mut self, first: usize) -> Gradient<'_> {
        let params = self.params.as_deref_mut().map(|params| &mut params[first..]);
        Gradient { params, inputs: self.inputs.as_deref_mut(), ..*self }
    }

    /// The gradient of a part that is bound to values derived from the parameters. Derivatives by
    /// those go to `derived`, unscaled, for the caller to carry on; those by the points go as before.
    #[inline]
    pub fn redirected<'b>(&'b mut self, derived: &'b mut [f64]) -> Gradient<'b> {
        let params = self.params.is_some().then_some(derived);
        Gradient { params, inputs: self.inputs.as_deref_mut(), param_factor: 1.0, ..*self }
    }

    /// The gradient of a part that sees these places in the whole row.
    #[inline]
    pub fn select(self, sources: &'a [usize]) -> Self {
        Self { columns: Some(sources), ..self }
    }

    /// Multiplies everything that is added by `factor`, which spares scaling the weights.
    #[inline]
    pub fn scaled(self, factor: f64) -> Self {
        Self { param_factor: self.param_factor * factor, ..self }.inputs_scaled(factor)
    }

    /// Multiplies derivatives by the points by `factor`: 2 turns one side of a symmetric sum into both.
    #[inline]
    pub fn inputs_scaled(self, factor: f64) -> Self {
        Self { input_factor: self.input_factor * factor, ..self }
    }

    /// Ignores derivatives by the points.
    #[inline]
    pub fn without_inputs(self) -> Self {
        Self { inputs: None, ..self }
    }

    /// Ignores derivatives by the parameters.
    #[inline]
    pub fn without_params(self) -> Self {
        Self { params: None, ..self }
    }

    /// The number of parameter entries from this component's first on.
    pub(crate) fn param_count(&self) -> usize {
        self.params.as_ref().map_or(0, |params| params.len())
    }

    /// Splits off the points from `point` on, with `params` as their own sum for another thread.
    pub(crate) fn split<'b>(
        &'b mut self,
        point: usize,
        params: &'b mut [f64],
    ) -> (Gradient<'b>, Gradient<'b>) {
        let at = (point - self.first_point) * self.width;
        let (before, after) = self.inputs.as_deref_mut().map(|all| all.split_at_mut(at)).unzip();
        let params = self.params.is_some().then_some(params);
        let rest =
            Gradient { params, inputs: after, first_point: point, param_factor: 1.0, ..*self };
        (Gradient { params: self.params.as_deref_mut(), inputs: before, ..*self }, rest)
    }
}
